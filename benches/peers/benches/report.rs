//! Prints the rows that the other benchmarks saved. With `--publish`, also writes them into
//! docs/performance.md and redraws docs/speed.svg.

use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

const MARKER: &str = "<!-- benches/compare.sh writes everything below -->\n";
const CHARTED_SECTIONS: [&str; 2] = ["Against triomphe on mimalloc", "Against Arc on glibc"];
const CHARTED_ROWS: [&str; 9] = [
    "new + drop",
    "1 a pool, by alloc",
    "16 a pool, by alloc",
    "1000 a pool, by autorelease",
    "100000 mixed a pool, by alloc",
    "tree of 8191",
    "tree of 2097151",
    "dropped on another thread",
    "retain + release, 1 thread(s)",
];

struct Row {
    section: String,
    work: String,
    target: Option<f64>,
    /// Names, and nanoseconds or instructions: ours, the peer, and any others.
    sides: Vec<(String, f64)>,
}

/// The rows of the saved files with that extension.
fn load(extension: &str) -> Result<Vec<Row>, Box<dyn Error>> {
    let saved = fs::read_dir(Path::new(env!("CARGO_TARGET_TMPDIR")).join("compare"))?;
    let mut files = saved
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files.sort();
    let mut rows = Vec::new();
    for file in files {
        rows.extend(fs::read_to_string(file)?.lines().map(Row::parse));
    }
    Ok(rows)
}

impl Row {
    fn parse(line: &str) -> Self {
        let cells = Vec::from_iter(line.split('\t'));
        let side = |pair: &[&str]| (pair[0].to_owned(), pair[1].parse().unwrap());
        Self {
            section: cells[0].into(),
            work: cells[1].into(),
            target: cells[2].parse().ok(),
            sides: cells[3..].chunks(2).map(side).collect(),
        }
    }

    fn ratio(&self) -> Option<f64> {
        Some(self.sides.get(1)?.1 / self.sides[0].1)
    }
}

fn find<'a>(rows: &'a [Row], section: &str, work: &str) -> Option<&'a Row> {
    rows.iter()
        .find(|row| row.section == section && row.work == work)
}

fn duration(nanoseconds: f64) -> String {
    match nanoseconds {
        1e6.. => format!("{:.1} ms", nanoseconds / 1e6),
        1e4.. => format!("{:.0} µs", nanoseconds / 1e3),
        100.0.. => format!("{nanoseconds:.0}"),
        _ => format!("{nanoseconds:.1}"),
    }
}

fn table(rows: &[Row], counts: &[Row]) -> Result<String, std::fmt::Error> {
    let mut text = String::from(
        "| Work | Ours, ns | Peer, ns | Ratio | Target | Instructions | For scale, ns |\n",
    );
    text += "| --- | ---: | --- | ---: | --- | --- | --- |\n";
    for section in rows.chunk_by(|a, b| a.section == b.section) {
        writeln!(text, "| **{}** | | | | | | |", section[0].section)?;
        for row in section {
            let mut peers = row.sides[1..]
                .iter()
                .map(|(name, time)| format!("{name} {}", duration(*time)));
            let ratio = row
                .ratio()
                .map(|ratio| format!("{ratio:.2}"))
                .unwrap_or_default();
            let target = row.target.map(|target| {
                let met = ratio.parse().is_ok_and(|ratio: f64| ratio >= target);
                format!("{target}{}", if met { "" } else { ", **missed**" })
            });
            let instructions = find(counts, &row.section, &row.work)
                .map(|row| format!("{:.0} / {:.0}", row.sides[0].1, row.sides[1].1))
                .unwrap_or_default();
            let (ours, peer) = (duration(row.sides[0].1), peers.next().unwrap_or_default());
            let (target, others) = (target.unwrap_or_default(), Vec::from_iter(peers).join(", "));
            writeln!(
                text,
                "| {} | {ours} | {peer} | {ratio} | {target} | {instructions} | {others} |",
                row.work
            )?;
        }
    }
    Ok(text)
}

fn chart(rows: &[Row], path: &Path) -> Result<(), Box<dyn Error>> {
    let ratio = |section: &str, work: &str| {
        find(rows, section, work)
            .and_then(Row::ratio)
            .ok_or(format!("no row for {section}: {work}"))
    };
    let mut bars = Vec::new();
    for (line, work) in CHARTED_ROWS.into_iter().enumerate() {
        for (series, section) in CHARTED_SECTIONS.into_iter().enumerate() {
            bars.push((line as i32, series, ratio(section, work)?));
        }
    }
    let (left, top, pitch, thickness) = (230, 64, 40, 14);
    let bottom = top + pitch * CHARTED_ROWS.len() as i32;
    let scale = 470.0 / bars.iter().map(|bar| bar.2).fold(1.0, f64::max);
    let colours = [RGBColor(0x1f, 0x6f, 0xb5), RGBColor(0xb8, 0xc4, 0xcf)];
    let font = |side| TextStyle::from(("sans-serif", 16)).pos(Pos::new(side, VPos::Center));

    let area = SVGBackend::new(path, (760, bottom as u32 + 24)).into_drawing_area();
    area.fill(&WHITE)?;
    area.draw_text("Times as fast as the peer", &font(HPos::Left), (left, 16))?;
    for (series, section) in CHARTED_SECTIONS.into_iter().enumerate() {
        let x = left + 250 * series as i32;
        area.draw(&Rectangle::new(
            [(x, 34), (x + 12, 46)],
            colours[series].filled(),
        ))?;
        area.draw_text(section, &font(HPos::Left), (x + 18, 40))?;
    }
    let even = left + scale as i32;
    area.draw(&PathElement::new(
        [(even, top - 6), (even, bottom)],
        BLACK.mix(0.4),
    ))?;
    area.draw_text("1x", &font(HPos::Center), (even, bottom + 10))?;
    for (line, series, ratio) in bars {
        let (y, end) = (
            top + line * pitch + series as i32 * thickness,
            left + (ratio * scale) as i32,
        );
        area.draw(&Rectangle::new(
            [(left, y), (end, y + thickness - 1)],
            colours[series].filled(),
        ))?;
        area.draw_text(
            &format!("{ratio:.1}"),
            &font(HPos::Left),
            (end.max(even) + 5, y + thickness / 2),
        )?;
        if series == 0 {
            area.draw_text(
                CHARTED_ROWS[line as usize],
                &font(HPos::Right),
                (left - 8, y + thickness),
            )?;
        }
    }
    Ok(area.present()?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let rows = load("times")?;
    let table = table(&rows, &load("counts")?)?;
    print!("{table}");
    if std::env::args().any(|argument| argument == "--publish") {
        let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
        let page = fs::read_to_string(docs.join("performance.md"))?;
        let (prose, _) = page
            .split_once(MARKER)
            .ok_or("the page has lost its marker")?;
        fs::write(
            docs.join("performance.md"),
            format!("{prose}{MARKER}\n{table}"),
        )?;
        chart(&rows, &docs.join("speed.svg"))?;
    }
    Ok(())
}

//! Turns the results in a folder into the table in docs/performance.md and the chart in
//! docs/speed.svg: `report publish FOLDER`. `report counts FOLDER` prints the instruction counts.

mod chart;
mod counts;

use std::error::Error;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use counts::Counts;
use peers::row::{Figure, Row};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const MARKER: &str = "<!-- benches/compare.sh writes everything below -->\n";

fn processor() -> Result<String> {
    let details = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |wanted| {
        let mut fields = details.lines().filter_map(|line| line.split_once(':'));
        Some(fields.find(|(name, _)| name.trim() == wanted)?.1.trim())
    };
    let mut name = field("model name")
        .unwrap_or(std::env::consts::ARCH)
        .to_owned();
    // A virtual machine's name for its processor may leave out the generation.
    if let Some((family, model)) = field("cpu family").zip(field("model")) {
        name += &format!(" (family {family}, model {model})");
    }
    Ok(format!(
        "{name}, {} logical cores",
        std::thread::available_parallelism()?
    ))
}

/// One section's table. A column that would be empty is left out.
fn table(text: &mut String, rows: &[Row], counts: &Counts) -> std::fmt::Result {
    type Cell<'a> = &'a dyn Fn(&Row) -> Option<String>;
    let instructions = |row: &Row| {
        let [ours, peer] = [row.ours(), row.fastest_peer()?].map(|side| counts.get(row, side));
        Some(format!("{:.0} / {:.0}", ours?, peer?))
    };
    let mut columns: Vec<(&str, &str, Cell<'_>)> = vec![
        ("Work", "---", &|row| Some(row.work.clone())),
        ("Ours", "---:", &|row| Some(row.ours().time())),
        ("Fastest peer", "---", &|row| {
            row.fastest_peer().map(Figure::to_string)
        }),
        ("Ratio", "---:", &|row| Some(format!("{:.2}", row.ratio()?))),
        ("Instructions", "---", &instructions),
        ("Others", "---", &|row| {
            Some(row.others()).filter(|others| !others.is_empty())
        }),
    ];
    columns.retain(|(.., cell)| rows.iter().any(|row| cell(row).is_some()));

    writeln!(text, "\n### {}\n", rows[0].section)?;
    let mut line = |cells: Vec<String>| writeln!(text, "| {} |", cells.join(" | "));
    line(
        columns
            .iter()
            .map(|(title, ..)| title.to_string())
            .collect(),
    )?;
    line(
        columns
            .iter()
            .map(|(_, alignment, _)| alignment.to_string())
            .collect(),
    )?;
    rows.iter().try_for_each(|row| {
        line(
            columns
                .iter()
                .map(|(.., cell)| cell(row).unwrap_or_default())
                .collect(),
        )
    })
}

fn publish(folder: &Path) -> Result<()> {
    let mut rows = Vec::<Row>::new();
    for line in fs::read_to_string(folder.join("times.jsonl"))?.lines() {
        let row: Row = serde_json::from_str(line)?;
        // A row that was timed again replaces the earlier one.
        match rows
            .iter_mut()
            .find(|old| (&old.section, &old.work) == (&row.section, &row.work))
        {
            Some(old) => *old = row,
            None => rows.push(row),
        }
    }
    let (counts, processor) = (Counts::read(folder)?, processor()?);

    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs");
    let page = fs::read_to_string(docs.join("performance.md"))?;
    let (prose, _) = page
        .split_once(MARKER)
        .ok_or("the page has lost its marker")?;
    let mut page = format!("{prose}{MARKER}\nProcessor: {processor}.\n");
    for section in rows.chunk_by(|a, b| a.section == b.section) {
        table(&mut page, section, &counts)?;
    }
    chart::draw(&rows, &processor, &docs.join("speed.svg"))?;
    Ok(fs::write(docs.join("performance.md"), page)?)
}

fn main() -> Result<()> {
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [command, folder] if command == "publish" => publish(folder.as_ref()),
        [command, folder] if command == "counts" => {
            Counts::read(folder.as_ref()).map(|counts| counts.print())
        }
        _ => Err("usage: report publish|counts FOLDER".into()),
    }
}

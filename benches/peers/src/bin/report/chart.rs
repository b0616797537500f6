//! A bar for each of the headline rows.

use std::path::Path;

use peers::row::Row;
use plotters::prelude::*;

use crate::Result;

/// A bar's label, and its row's section and work.
#[rustfmt::skip]
const BARS: &[(&str, &str, &str)] = &[
    ("Request handler", "A request handler on tokio", "DetachedPool, against Arc"),
    ("Request handler", "A request handler on tokio", "DetachedPool, against an arena"),
    ("Interpreter", "Programs", "interpreter, against Arc"),
    ("Interpreter", "Programs", "interpreter, against Rc"),
    ("Syntax tree", "Programs", "syntax tree, against Arc"),
    ("Syntax tree", "Programs", "syntax tree, against Rc"),
    ("Persistent vector", "Programs", "rpds vector, against Arc"),
    ("Persistent vector", "Programs", "rpds vector, against Rc"),
    ("new + drop", "Objects", "new + drop"),
    ("clone + drop", "Objects", "clone + drop"),
    ("Pool of 1,000", "AutoreleasePool::scope, against arenas", "one type, 1000 a pool"),
    ("With destructors", "AutoreleasePool::scope, against arenas", "destructors, 1000 a pool"),
    ("One slot read", "Slots, one thread", "open a pool, read once, drain"),
];

const WIN: RGBColor = RGBColor(0x1f, 0x6f, 0xb5);
const LOSS: RGBColor = RGBColor(0xc9, 0x7b, 0x2d);

pub fn draw(rows: &[Row], processor: &str, path: &Path) -> Result<()> {
    // The axis counts upwards, so the first bar comes last.
    let mut bars = Vec::new();
    for (label, section, work) in BARS.iter().rev() {
        let row = rows
            .iter()
            .find(|row| row.section == *section && row.work == *work);
        let (peer, ratio) = row
            .and_then(|row| row.fastest_peer().zip(row.ratio()))
            .ok_or(format!("the chart needs the row \"{section}: {work}\""))?;
        bars.push((format!("{label}, against {}: {ratio:.2}", peer.name), ratio));
    }
    let longest = bars.iter().map(|bar| bar.1).fold(1.0, f64::max);

    let area = SVGBackend::new(path, (760, 460)).into_drawing_area();
    area.fill(&WHITE)?;
    let font = ("sans-serif", 16);
    let mut chart = ChartBuilder::on(&area)
        .caption(
            "Times as fast as the peer, all on mimalloc",
            ("sans-serif", 20),
        )
        .margin(12)
        .x_label_area_size(48)
        .y_label_area_size(310)
        .build_cartesian_2d(0.0..longest * 1.1, (0..bars.len() - 1).into_segmented())?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .light_line_style(TRANSPARENT)
        .label_style(font)
        .x_desc(processor)
        .y_labels(bars.len())
        .y_label_formatter(&|position| match position {
            SegmentValue::CenterOf(index) => bars[*index].0.clone(),
            _ => String::new(),
        })
        .draw()?;
    let ratios = bars.iter().map(|bar| bar.1).enumerate();
    let colour = |_: &_, ratio: &f64| if *ratio < 1.0 { LOSS } else { WIN }.filled();
    chart.draw_series(
        Histogram::horizontal(&chart)
            .style_func(colour)
            .margin(4)
            .data(ratios),
    )?;
    let level = [SegmentValue::Exact(0), SegmentValue::Last].map(|end| (1.0, end));
    chart.draw_series(LineSeries::new(level, BLACK))?;
    Ok(area.present()?)
}

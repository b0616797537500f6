//! Lays reports out in columns.
#![forbid(unsafe_code)]

use std::fmt;

/// Writes a heading and rows. The first `numbers` columns are aligned to the right.
pub(super) fn write<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    heading: [&str; N],
    numbers: usize,
    rows: impl Iterator<Item = [String; N]>,
) -> fmt::Result {
    let rows = Vec::from_iter(std::iter::once(heading.map(String::from)).chain(rows));
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    for row in &rows {
        let cells = row
            .iter()
            .zip(widths)
            .enumerate()
            .map(|(column, (cell, width))| {
                let padding = " ".repeat(width - cell.chars().count());
                if column < numbers {
                    format!("  {padding}{cell}")
                } else {
                    format!("  {cell}{padding}")
                }
            });
        writeln!(f, "{}", String::from_iter(cells).trim_end())?;
    }
    Ok(())
}

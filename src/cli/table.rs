//! Lays text out in columns.

use std::borrow::Cow;

use console::Alignment;

/// Rows in columns, each as wide as its widest cell. Figures under a heading keep to the right, and
/// an empty column is left out.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let is_figure = |cell: &str| cell.chars().all(|c| c.is_ascii_digit() || "$%.-".contains(c));
    let columns: [(usize, Alignment); N] = std::array::from_fn(|column| {
        let cells = rows.iter().map(|row| row[column].as_str());
        let width = cells.clone().map(console::measure_text_width).max().unwrap_or(0);
        let figures = rows.len() > 1 && cells.skip(1).all(is_figure);
        (width, if figures { Alignment::Right } else { Alignment::Left })
    });
    let line = |row: &[String; N]| {
        let cells = row
            .iter()
            .zip(columns)
            .filter(|(_, (width, _))| *width > 0)
            .map(|(cell, (width, side))| console::pad_str(cell, width, side, None));
        cells.collect::<Vec<Cow<str>>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<String>>().join("\n")
}

//! Results: a row of figures per workload, the table, and the summary.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use warpsmith_check::spelling::Kind;

use super::rows::Listed;
use super::workload::is_memory_bound;
use crate::console::markdown;

/// The peer of a `stream` row on a GPU.
pub const DRIVER_COPY: &str = "memcpy";
/// The peer whose times come from `--peers`.
pub const PYTORCH: &str = "PyTorch";

/// The figures of one workload, as the JSON output has them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Row {
    pub op: String,
    pub name: String,
    pub dtype: String,
    pub us: f64,
    #[serde(default)]
    pub tflops: f64,
    #[serde(default)]
    pub gbps: f64,
    /// `‖result − reference‖ / ‖reference‖` over the sampled elements.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative_error: Option<f64>,
    /// The time with the weights packed ahead of the call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packed_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer_relative_error: Option<f64>,
    /// `gbps` as a fraction of the memory ceiling, for operations that memory limits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub of_ceiling: Option<f64>,
}

impl Listed for Row {
    const FIELDS: &[(&str, Kind)] = &[
        (
            "us tflops gbps relative_error packed_us peer_us peer_relative_error of_ceiling",
            Kind::Real,
        ),
        ("peer", Kind::Word("cuBLAS memcpy PyTorch")),
    ];
}

pub const TABLE_HEADER: [&str; 2] = [
    "| op             | name               | dtype |        µs | TFLOPS |   GB/s | ceiling | packed µs | peer    |   peer µs | speed-up |",
    "|----------------|--------------------|-------|----------:|-------:|-------:|--------:|----------:|---------|----------:|---------:|",
];

impl Row {
    /// What tells this row from others, and what a filter sees.
    pub fn title(&self) -> String {
        format!("{} {} {}", self.op, self.name, self.dtype)
    }

    /// How many times faster than the peer.
    pub fn speedup(&self) -> Option<f64> {
        Some(self.peer_us? / self.us).filter(|&speedup| speedup.is_normal() && speedup > 0.0)
    }

    /// The row under [`TABLE_HEADER`].
    pub fn table_line(&self) -> String {
        let cell = |value: Option<f64>, digits: usize, unit: &str| {
            value.map(|value| format!("{value:.digits$}{unit}")).unwrap_or_default()
        };
        format!(
            "| {:14} | {:18} | {:5} | {:9.1} | {:>6} | {:>6} | {:>7} | {:>9} | {:7} | {:>9} | {:>8} |",
            markdown(&self.op),
            markdown(&self.name),
            markdown(&self.dtype),
            self.us,
            cell(
                (self.tflops > 0.0).then_some(self.tflops),
                if self.tflops < 1.0 { 3 } else { 1 },
                ""
            ),
            cell(Some(self.gbps), usize::from(self.gbps < 100.0), ""),
            cell(self.of_ceiling.map(|fraction| 100.0 * fraction), 0, "%"),
            cell(self.packed_us, 1, ""),
            markdown(self.peer.as_deref().unwrap_or_default()),
            cell(self.peer_us, 1, ""),
            cell(self.speedup(), 2, "x"),
        )
    }
}

/// Some figure of the rows of one kind: an operation, and a type where arithmetic matters.
pub struct Group<'a> {
    pub title: String,
    pub figures: Vec<(&'a Row, f64)>,
}

impl<'a> Group<'a> {
    /// The speed-ups over each peer, grouped in order of first appearance.
    pub fn speedups(rows: &'a [Row]) -> Vec<Self> {
        let (mut groups, mut positions) = (Vec::new(), HashMap::new());
        for row in rows.iter().filter(|row| row.op != "stream") {
            let (Some(peer), Some(speedup)) = (&row.peer, row.speedup()) else { continue };
            let dtype =
                if is_memory_bound(&row.op) { String::new() } else { format!(" {}", row.dtype) };
            let title = format!("{}{dtype} vs {peer}", row.op);
            let position = *positions.entry(title.clone()).or_insert_with(|| {
                groups.push(Self { title, figures: Vec::new() });
                groups.len() - 1
            });
            groups[position].figures.push((row, speedup));
        }
        groups
    }

    pub fn geometric_mean(&self) -> f64 {
        let logarithms = self.figures.iter().map(|(_, figure)| figure.ln());
        (logarithms.sum::<f64>() / self.figures.len() as f64).exp()
    }
}

/// The lines of a table of each group's geometric mean and worst row; none if nothing compares.
pub fn summary(rows: &[Row]) -> Vec<String> {
    let mut groups = Group::speedups(rows);
    groups.push(Group {
        title: "bandwidth vs the ceiling".into(),
        figures: rows.iter().filter_map(|row| Some((row, row.of_ceiling?))).collect(),
    });
    let mut table = Vec::new();
    for group in &groups {
        let Some((row, worst)) = group.figures.iter().min_by(|a, b| a.1.total_cmp(&b.1)) else {
            continue;
        };
        if table.is_empty() {
            table.extend([
                String::new(),
                format!("| {:32} | rows | geometric mean | {:40} |", "comparison", "worst"),
                format!("|{:-<34}|-----:|---------------:|{:-<42}|", "", ""),
            ]);
        }
        let (title, worst) =
            (markdown(&group.title), markdown(format!("{worst:.2}x {}", row.title())));
        let (count, mean) = (group.figures.len(), group.geometric_mean());
        table.push(format!("| {title:32} | {count:4} | {mean:13.2}x | {worst:40} |"));
    }
    table
}

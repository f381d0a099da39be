//! The constants of the cost models, and the choice that they serve.
//!
//! `tools/fit` writes `costs.json`. It has a section for each compute capability that was measured,
//! of rows of named constants. Times are in cycles, and only their ratios matter.

use std::fmt;
use std::sync::LazyLock;

use serde_json::Value;

use super::{conv, matmul};
use crate::limits::GpuLimits;

/// The section that supplies what a card's own lacks.
const DEFAULT_SECTION: &str = "9.0";

/// Gives the constant in a row and a column.
pub(super) type Lookup<'a> = &'a mut dyn FnMut(&str, &str) -> f64;

/// Declares a row of the table, whose columns are named as its fields.
macro_rules! cost_row {
    ($(#[$doc:meta])* struct $row:ident { $($(#[$meaning:meta])* $column:ident,)* }) => {
        $(#[$doc])*
        #[derive(Debug)]
        struct $row {
            $($(#[$meaning])* $column: f64,)*
        }

        impl $row {
            fn read(name: &str, lookup: $crate::plan::costs::Lookup<'_>) -> Self {
                Self { $($column: lookup(name, stringify!($column)),)* }
            }
        }
    };
}
pub(super) use cost_row;

/// The constants for one card.
#[derive(Debug)]
pub struct Costs {
    pub(super) matmul: matmul::Model,
    pub(super) conv: conv::Model,
}

impl Costs {
    /// Takes each constant from `lookup(row, column)`.
    pub fn read(mut lookup: impl FnMut(&str, &str) -> f64) -> Self {
        Self { matmul: matmul::Model::read(&mut lookup), conv: conv::Model::read(&mut lookup) }
    }

    /// One constant of a table, for the card whose section this is.
    pub fn constant(table: &Value, section: &str, row: &str, column: &str) -> Option<f64> {
        [section, DEFAULT_SECTION].iter().find_map(|section| table[section][row][column].as_f64())
    }

    /// The name of a card's section.
    pub fn section(gpu: &GpuLimits) -> String {
        format!("{}.{}", gpu.capability.0, gpu.capability.1)
    }

    /// Those that the planner uses. A tile that has not been fitted costs NaN, and is never chosen.
    pub fn shipped(gpu: &GpuLimits) -> &'static Self {
        static SECTIONS: LazyLock<Vec<(String, Costs)>> = LazyLock::new(|| {
            let table = shipped_table();
            let sections = table.as_object().into_iter().flat_map(|sections| sections.keys());
            let read = |section: &str| {
                Costs::read(|row, column| {
                    Costs::constant(&table, section, row, column).unwrap_or(f64::NAN)
                })
            };
            sections.map(|section| (section.clone(), read(section))).collect()
        });
        let find = |name: &str| SECTIONS.iter().find(|(section, _)| section == name);
        &find(&Self::section(gpu)).or(find(DEFAULT_SECTION)).expect("a test reads this table").1
    }
}

fn shipped_table() -> Value {
    serde_json::from_str(include_str!("costs.json")).expect("a test reads this table")
}

/// The first of the plans with the fewest `cycles`.
pub fn cheapest<P>(plans: impl IntoIterator<Item = P>, cycles: impl Fn(&P) -> f64) -> Option<P> {
    cheapest_with_cycles(plans, cycles).map(|(plan, _)| plan)
}

/// That plan, and its cycles.
pub(crate) fn cheapest_with_cycles<P>(
    plans: impl IntoIterator<Item = P>,
    cycles: impl Fn(&P) -> f64,
) -> Option<(P, f64)> {
    // `min` drops a NaN.
    let priced = plans.into_iter().map(|plan| (cycles(&plan).min(f64::INFINITY), plan));
    priced.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(cycles, plan)| (plan, cycles))
}

/// One of the plans that the planner weighs for a call. It prints as a name that no other has.
pub trait Candidate: fmt::Display + Send + Sync {
    /// The instance that multiplies.
    fn kernel(&self) -> &'static str;

    /// Its estimated time.
    fn cycles(&self, costs: &Costs) -> f64;

    /// Makes this thread run the call so, for as long as it remembers plans.
    fn impose(&self);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_table_has_every_listed_tile_and_no_other() {
        let (table, mut wanted) = (shipped_table(), BTreeSet::new());
        Costs::read(|row, column| {
            wanted.insert(format!("{row}.{column}"));
            1.0
        });
        let rows = table[DEFAULT_SECTION].as_object().unwrap().iter();
        let present: BTreeSet<_> = rows
            .flat_map(|(row, columns)| {
                columns.as_object().unwrap().keys().map(move |column| format!("{row}.{column}"))
            })
            .collect();
        let stale: Vec<_> = wanted.symmetric_difference(&present).collect();
        assert!(stale.is_empty(), "refit with tools/fit: {stale:?}");
    }

    #[test]
    fn a_card_takes_what_its_section_lacks_from_the_default() {
        let table = serde_json::json!({"9.0": {"row": {"a": 1, "b": 2}}, "8.0": {"row": {"a": 3}}});
        let constant = |column| Costs::constant(&table, "8.0", "row", column);
        assert_eq!(["a", "b", "c"].map(constant), [Some(3.0), Some(2.0), None]);
    }

    #[test]
    fn a_plan_without_constants_is_the_last_resort() {
        assert_eq!(cheapest([-f64::NAN, 2.0, 1.0, f64::NAN], |&cycles| cycles), Some(1.0));
    }
}

//! Reads and writes the planner's table of constants.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value};
use warpsmith::tuning::Costs;

pub const SHIPPED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/host/src/plan/costs.json");

pub struct Table(Value);

/// All that the models read for one card, by row and column.
#[derive(Clone, Debug, PartialEq)]
pub struct Constants(pub BTreeMap<String, BTreeMap<String, f64>>);

impl Constants {
    pub fn costs(&self) -> Costs {
        Costs::read(|row, column| self.0[row][column])
    }

    /// The rows, and the constants as `row.column`, that have these names; all, if there is no name.
    pub fn part(&self, names: &[String]) -> Result<Self> {
        let mut part = if names.is_empty() { self.clone() } else { Self(BTreeMap::new()) };
        for name in names {
            let (row, column) = name.split_once('.').unzip();
            let row = row.unwrap_or(name);
            let mut columns = self.0.get(row).cloned().unwrap_or_default();
            columns.retain(|own, _| column.is_none_or(|column| column == own));
            ensure!(!columns.is_empty(), "the table has no {name}");
            part.0.entry(row.into()).or_default().extend(columns);
        }
        Ok(part)
    }
}

impl Table {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let table: Value = serde_json::from_slice(&std::fs::read(path)?)?;
            ensure!(table.is_object(), "it is not a JSON object");
            Ok(Self(table))
        };
        read().with_context(|| format!("reading {}", path.display()))
    }

    /// A new tile starts with the constants of the row whose name is most like its own.
    pub fn constants(&self, section: &str) -> Result<Constants> {
        let mut wanted = Vec::new();
        Costs::read(|row, column| {
            wanted.push((row.to_owned(), column.to_owned()));
            1.0
        });
        let mut constants = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (row, column) in &wanted {
            let likeness = |other: &str| {
                row.bytes()
                    .chain([0])
                    .zip(other.bytes().chain([0]))
                    .take_while(|(a, b)| a == b)
                    .count()
            };
            let known = wanted.iter().filter_map(|(other, _)| {
                Some((likeness(other), Costs::constant(&self.0, section, other, column)?))
            });
            let (_, value) = known
                .max_by_key(|&(likeness, _)| likeness)
                .with_context(|| format!("the table needs a first guess at {row}.{column}"))?;
            ensure!(value > 0.0, "{row}.{column} is {value}, and must be positive");
            constants.entry(row.clone()).or_default().insert(column.clone(), value);
        }
        Ok(Constants(constants))
    }

    pub fn set(&mut self, section: &str, constants: &Constants) {
        self.0[section] = serde_json::json!(constants.0);
    }

    /// Writes a line for each row, so that a refit reads well as a difference.
    pub fn write(&self, path: &Path) -> Result<()> {
        fn members(object: &Value, write: impl Fn(&String, &Value) -> String) -> Vec<String> {
            object
                .as_object()
                .into_iter()
                .flat_map(Map::iter)
                .map(|(name, value)| write(name, value))
                .collect()
        }
        let constant =
            |name: &String, value: &Value| format!("{name:?}: {}", value.as_f64().unwrap_or(0.0));
        let row = |name: &String, row: &Value| {
            format!("    {name:?}: {{{}}}", members(row, constant).join(", "))
        };
        let section = |name: &String, rows: &Value| {
            format!("  {name:?}: {{\n{}\n  }}", members(rows, row).join(",\n"))
        };
        let text = format!("{{\n{}\n}}\n", members(&self.0, section).join(",\n"));
        std::fs::write(path, text).with_context(|| format!("writing {}", path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_card_gets_a_section_of_its_own() -> Result<()> {
        let mut table = Table::read(SHIPPED.as_ref())?;
        let old = table.constants("9.0")?;
        let mut new = table.constants("8.9")?;
        new.0
            .values_mut()
            .flat_map(BTreeMap::values_mut)
            .for_each(|value| *value = value.ceil() + 1.0);
        table.set("8.9", &new);
        let file = tempfile::NamedTempFile::new()?;
        table.write(file.path())?;
        let table = Table::read(file.path())?;
        assert_eq!((table.constants("9.0")?, table.constants("8.9")?), (old, new));
        Ok(())
    }

    #[test]
    fn a_part_has_the_named_rows_and_constants() -> Result<()> {
        let all = Table::read(SHIPPED.as_ref())?.constants("9.0")?;
        let part = all.part(&["wgmma_64x64".into(), "matmul_store.tiles".into()])?.0;
        assert_eq!(part.values().map(BTreeMap::len).collect::<Vec<_>>(), [1, 5]);
        assert_eq!(all.part(&[])?, all);
        assert!(all.part(&["matmul_store.tile".into()]).is_err());
        Ok(())
    }

    #[test]
    fn a_new_tile_starts_from_a_sibling() -> Result<()> {
        let mut table = Table::read(SHIPPED.as_ref())?;
        table.0["9.0"].as_object_mut().context("no section")?.remove("wgmma_128x256");
        let constants = table.constants("9.0")?.0;
        assert_eq!(constants["wgmma_128x256"], constants["wgmma_128x224"]);
        Ok(())
    }
}

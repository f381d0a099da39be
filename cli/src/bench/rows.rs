//! Reading a JSON list of rows: workloads, or results.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;
use warpsmith::recognise_file;
use warpsmith_check::spelling::{Fields, Kind, parse_json};

/// What every row has.
const TITLE: [(&str, Kind); 3] =
    [("op", Kind::Operation), ("name", Kind::Text), ("dtype", Kind::Dtype)];

/// A row of a list.
pub trait Listed: DeserializeOwned {
    /// Its fields, beside `op`, `name`, `dtype` and the operations' options.
    const FIELDS: &[(&str, Kind)];
}

pub fn read<T: Listed>(path: &Path) -> Result<Vec<T>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let is_a_list = |text: &str| text.trim_start().starts_with('[');
    let rows = match str::from_utf8(&bytes).map(|text| text.trim_start_matches('\u{feff}')) {
        Ok(text) if is_a_list(text) => parse(text),
        Err(cause) if bytes.trim_ascii_start().starts_with(b"[") => Err(cause.into()),
        _ => {
            Err(anyhow!("it is {}", recognise_file(&bytes).as_deref().unwrap_or("something else")))
        }
    };
    rows.with_context(|| format!("{} is not a JSON list of rows", path.display()))
}

pub fn parse<T: Listed>(text: &str) -> Result<Vec<T>> {
    let known = [&TITLE, T::FIELDS].concat();
    let row = |fields: Fields| {
        let mut fields = fields.respelt(&known)?;
        fields.retain(|_, value| !value.is_null());
        for (name, _) in TITLE {
            let value = fields.get(name).with_context(|| format!("`{name}` is missing"))?;
            ensure!(value.is_string(), "`{name}` is {value}, and not text");
        }
        Ok(serde_json::from_value(fields.into())?)
    };
    let rows = parse_json::<Vec<Fields>>(text)?.into_iter().zip(1..);
    rows.map(|(fields, number)| row(fields).with_context(|| format!("row {number}"))).collect()
}

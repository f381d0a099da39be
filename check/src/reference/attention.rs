//! Attention, and the rotation of its queries and keys.

use std::sync::OnceLock;

use anyhow::{Result, bail, ensure};
use warpsmith::DType;

use super::Reference;
use super::operand::{Operand, coordinates};
use super::scalar::{Estimate, pow2, ulp};
use crate::{Case, INDICES};

struct Attention {
    q: Operand,
    k: Operand,
    v: Operand,
    mask: Option<Operand>,
    lengths: Option<Operand>,
    table: Option<Operand>,
    keys: usize,
    scale: f64,
    causal: bool,
    window: usize,
    softcap: Option<f64>,
    /// What an operand of the products may lose.
    operand_rounding: f64,
}

pub fn attention(case: &Case) -> Result<Reference> {
    let call = Attention::of(case)?;
    let (columns, cost) = (call.v.shape[3], call.keys * (call.q.shape[3] + call.v.shape[3]));
    let shape = [&call.q.shape[..3], &[columns]].concat();
    let count = if columns == 0 { 0 } else { shape[..3].iter().product() };
    let rows: Vec<OnceLock<Vec<Estimate>>> = (0..count).map(|_| OnceLock::new()).collect();
    let element =
        move |i: usize| rows[i / columns].get_or_init(|| call.row(i / columns))[i % columns];
    Ok(Reference::rounded(case.output_dtype()?, shape, element)?.costing(cost / 4))
}

impl Attention {
    fn of(case: &Case) -> Result<Self> {
        let q = Operand::float(case, "q")?;
        let (k, v) =
            (Operand::typed(case, "k", &[q.dtype()])?, Operand::typed(case, "v", &[q.dtype()])?);
        let (&[batch, heads, queries, size], &[first, key_heads, len, key_size], 4) =
            (&q.shape[..], &k.shape[..], v.rank())
        else {
            bail!("q, k and v need four axes");
        };
        ensure!(size == key_size && k.shape[..3] == v.shape[..3], "the shapes do not agree");
        ensure!((1..=512).contains(&size) && v.shape[3] <= 512, "a head size is out of range");
        ensure!(heads.is_multiple_of(key_heads), "the key heads do not divide the heads");
        let table = Operand::optional(case, "block_table", &INDICES)?;
        let keys = match table.as_ref().map(|table| &table.shape[..]) {
            None if first == batch || first == 1 => len,
            Some(&[rows, blocks]) if rows == batch => blocks * len,
            _ => bail!("the keys do not fit the batch"),
        };
        let mask = Operand::optional(case, "mask", &[DType::Bool, DType::F32, q.dtype()])?;
        let lengths = case
            .inputs
            .contains_key("key_lengths")
            .then(|| Operand::indices(case, "key_lengths", keys + 1));
        let softcap = case.json("softcap").map(|_| case.number("softcap", 0.0)).transpose()?;
        let scale = case.number("scale", (size as f64).powf(-0.5))?;
        ensure!(
            scale.is_finite() && softcap.is_none_or(|cap| cap > 0.0 && cap.is_finite()),
            "an option is out of range"
        );
        let call = Self {
            mask: mask.map(|mask| mask.broadcast_to(&[batch, heads, queries, keys])).transpose()?,
            lengths: lengths.map(|lengths| lengths?.broadcast_to(&[batch])).transpose()?,
            causal: case.flag("causal")?,
            window: case.window()?.unwrap_or(usize::MAX),
            operand_rounding: if q.dtype() == DType::F32 && case.precision()? == "tf32" {
                pow2(-10)
            } else {
                0.0
            },
            q,
            k,
            v,
            table,
            keys,
            scale,
            softcap,
        };
        let is_in_cache =
            |batch| (0..call.length(batch)).all(|key| call.place(batch, 0, key)[0] < first);
        ensure!((0..batch).all(is_in_cache), "a block is out of range");
        Ok(call)
    }

    fn length(&self, batch: usize) -> usize {
        self.lengths.as_ref().map_or(self.keys, |lengths| lengths.at(batch) as usize)
    }

    fn place(&self, batch: usize, key_head: usize, key: usize) -> [usize; 3] {
        let len = self.k.shape[2];
        match &self.table {
            Some(table) => [table.get(&[batch, key / len]) as i64 as usize, key_head, key % len],
            None => [batch % self.k.shape[0], key_head, key],
        }
    }

    fn row(&self, number: usize) -> Vec<Estimate> {
        let [batch, head, query] = coordinates(number, &self.q.shape[..3])[..] else {
            unreachable!()
        };
        let (length, key_head) = (self.length(batch), head / (self.q.shape[1] / self.k.shape[1]));
        let position = length as i64 - (self.q.shape[2] - query) as i64;
        let is_seen = |&key: &usize| {
            (!self.causal || key as i64 <= position)
                && (position.abs_diff(key as i64) as usize) < self.window
        };
        let row_of = |tensor: &Operand, [a, b, c]: [usize; 3]| {
            Vec::from_iter((0..tensor.shape[3]).map(|i| tensor.get(&[a, b, c, i])))
        };

        let (q, mut reach, mut scores) = (row_of(&self.q, [batch, head, query]), 0f64, Vec::new());
        for key in (0..length).filter(is_seen) {
            let term = self.mask.as_ref().map_or(0.0, |mask| {
                let value = mask.get(&[batch, head, query, key]);
                if mask.dtype() == DType::Bool { value.ln() } else { value }
            });
            if term == f64::NEG_INFINITY {
                continue;
            }
            let k = row_of(&self.k, self.place(batch, key_head, key));
            let products = || q.iter().zip(&k).map(|(q, k)| q * k * self.scale);
            let product: f64 = products().sum();
            reach = reach.max(products().map(f64::abs).sum());
            scores.push((
                key,
                self.softcap.map_or(product, |cap| cap * (product / cap).tanh()) + term,
            ));
        }

        let peak = scores.iter().fold(f64::MIN, |peak, &(_, score)| peak.max(score));
        let total: f64 = scores.iter().map(|(_, score)| (score - peak).exp()).sum();
        let weight_rounding =
            if self.q.dtype() == DType::F32 { 0.0 } else { ulp(1.0, self.q.dtype()) };
        let allowed = weight_rounding
            + (8.0 + reach) * pow2(-20)
            + (1.0 + 2.0 * reach) * self.operand_rounding;
        let mut results = vec![Estimate { value: 0.0, slack: 0.0 }; self.v.shape[3]];
        for (key, score) in scores {
            let weight = (score - peak).exp() / total;
            for (result, v) in
                results.iter_mut().zip(row_of(&self.v, self.place(batch, key_head, key)))
            {
                result.value += weight * v;
                result.slack += weight * v.abs() * allowed;
            }
        }
        results
    }
}

pub fn rope(case: &Case) -> Result<Reference> {
    let (x, interleaved) = (Operand::float(case, "x")?, case.flag("interleaved")?);
    let (cos, sin) =
        (Operand::typed(case, "cos", &[DType::F32])?, Operand::typed(case, "sin", &[DType::F32])?);
    let (&[batch, _, length, size], &[count, pairs]) = (&x.shape[..], &cos.shape[..]) else {
        bail!("x needs four axes, and the tables two");
    };
    ensure!(sin.shape == cos.shape && (1..=size / 2).contains(&pairs), "the tables do not fit");
    let positions = case
        .inputs
        .contains_key("positions")
        .then(|| Operand::indices(case, "positions", count)?.broadcast_to(&[batch, length]));
    let positions = positions.transpose()?;
    ensure!(positions.is_some() || length <= count, "the tables are too short");
    Reference::rounded(case.output_dtype()?, x.shape.clone(), move |i| {
        let (at, column) = (coordinates(i, &x.shape), i % size);
        if column >= 2 * pairs {
            return Estimate { value: x.at(i), slack: 0.0 };
        }
        let (pair, is_second, distance) = if interleaved {
            (column / 2, column % 2 == 1, 1)
        } else {
            (column % pairs, column >= pairs, pairs)
        };
        let position =
            positions.as_ref().map_or(at[2], |positions| positions.get(&[at[0], at[2]]) as usize);
        let partner = if is_second { x.at(i - distance) } else { -x.at(i + distance) };
        let value = x.at(i) * cos.get(&[position, pair]) + partner * sin.get(&[position, pair]);
        let gain = cos.get(&[position, pair]).abs().max(sin.get(&[position, pair]).abs());
        Estimate { value, slack: (x.at(i).abs() + partner.abs()) * gain * pow2(-22) }
    })
}

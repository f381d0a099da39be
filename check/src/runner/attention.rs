//! Attention, and the rotation of its queries and keys.

use anyhow::Result;
use warpsmith::{Attention, Float, Rope};

use super::{Inputs, epilogue, with_variant};
use crate::{AnyTensor, Case};

pub fn attention<T: Float>(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let mut call = Attention::<T>::new(inputs.get("q")?, inputs.get("k")?, inputs.get("v")?)
        .precision(epilogue::precision(case)?);
    if case.flag("causal")? {
        call = call.causal();
    }
    if let Some(window) = case.window()? {
        call = call.window(window);
    }
    if case.json("scale").is_some() {
        call = call.scale(case.number("scale", 1.0)? as f32);
    }
    if case.json("softcap").is_some() {
        call = call.softcap(case.number("softcap", 1.0)? as f32);
    }
    if let Ok(mask) = inputs.any("mask") {
        call = with_variant!(mask, [F32 F16 BF16 Bool], mask => call.mask(mask));
    }
    if let Ok(lengths) = inputs.any("key_lengths") {
        call = with_variant!(lengths, [I32 I64], lengths => call.key_lengths(lengths));
    }
    if let Ok(table) = inputs.any("block_table") {
        call = with_variant!(table, [I32 I64], table => call.block_table(table));
    }
    Ok(call.run()?.into())
}

pub fn rope<T: Float>(case: &Case, inputs: &Inputs) -> Result<AnyTensor> {
    let mut call = Rope::<T>::new(inputs.get("x")?, inputs.get("cos")?, inputs.get("sin")?);
    if case.flag("interleaved")? {
        call = call.interleaved();
    }
    if let Ok(positions) = inputs.any("positions") {
        call = with_variant!(positions, [I32 I64], positions => call.positions(positions));
    }
    Ok(call.run()?.into())
}

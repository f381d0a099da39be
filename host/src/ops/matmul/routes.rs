//! The ways from a checked product to the backends.

use std::sync::LazyLock;

use super::{Checked, Factor, Matmul};
use crate::backend::{cpu, gpu};
use crate::limits::GpuLimits;
use crate::problem::matmul::{Call, Epilogue, OP, split_matrix};
use crate::problem::quantized::{ThinProduct, most_thin_rows};
use crate::tensor::{Layout, Reading};
use crate::{
    Activation, AnyTensor, Error, Float, Fused, Norm, QuantizedTensor, Result, Tensor, TensorMut,
    bf16, f16,
};

/// The most quantised weights that are floats at a time, unless one row has more.
const BAND: usize = 1 << 26;

impl<T: Float, U: Float> Matmul<T, U> {
    /// `out` has the shape of the result, and is not empty.
    pub(super) fn execute(&self, checked: Checked, out: TensorMut<'_, U>) -> Result<()> {
        if let Some(norm) = &self.norm {
            return self.after(norm, &checked, out);
        }
        let is_thin = self.rhs.quantized().is_some() && self.has_few_rows(&checked);
        let up = self.up.as_ref().and_then(Factor::quantized).filter(|up| {
            let is_alike = self.rhs.quantized().is_some_and(|rhs| rhs.format() == up.format());
            is_thin && is_alike && self.lhs.device().gpu().is_some()
        });
        if let (Some(up), None) = (&self.up, up) {
            return self.gate(up, checked, out);
        }
        let out = self.missing_axes().try_fold(out, TensorMut::unsqueeze)?;
        match &self.rhs {
            Factor::Dense(rhs) => self.dense(rhs, &checked, out),
            Factor::Quantized(weights) if is_thin => self.thin(weights, up, &checked.epilogue, out),
            Factor::Quantized(weights) => self.in_bands(weights, &checked, out),
        }
    }

    /// Computes the ReLU of a product of dense matrices, if one kernel of `gpu` can, and returns whether it has.
    /// `out` is as for [`execute`](Self::execute).
    pub(crate) fn try_rectified(&self, gpu: &GpuLimits, out: TensorMut<'_, U>) -> Result<bool> {
        let ((checked, _), Factor::Dense(rhs)) = (self.check()?, &self.rhs) else {
            return Ok(false);
        };
        gpu::matmul::run(&Call { rectifies: true, ..self.call(rhs, &checked) }, &out.writing(), gpu)
    }

    /// Whether quantised weights are better decoded on their way than converted first.
    fn has_few_rows(&self, checked: &Checked) -> bool {
        let (_, [_, k]) = split_matrix(&checked.layouts[0]);
        k > 0 && self.lhs.len() / k <= most_thin_rows(T::DTYPE)
    }

    pub(super) fn call<'a>(&'a self, rhs: &'a AnyTensor, checked: &'a Checked) -> Call<'a> {
        let (Checked { layouts, epilogue }, precision) = (checked, self.precision);
        let (operands, up) = ([self.lhs.reading(), rhs.reading()], self.twin_of(rhs));
        Call { operands, layouts: *layouts, up, epilogue, rectifies: false, precision }
    }

    /// The gated weights, if one kernel can read them beside `rhs`.
    fn twin_of(&self, rhs: &AnyTensor) -> Option<Reading<'_>> {
        let Some(Factor::Dense(up)) = &self.up else { return None };
        let (up, rhs) = (up.reading(), rhs.reading());
        let is_aligned = (up.address() | rhs.address()).is_multiple_of(16);
        let is_alike =
            [up.dtype, rhs.dtype] == [T::DTYPE; 2] && up.layout.strides() == rhs.layout.strides();
        (is_aligned && is_alike).then_some(up)
    }

    /// The product of a norm: in one kernel where there is one for it.
    fn after(&self, norm: &Norm<T>, checked: &Checked, mut out: TensorMut<'_, U>) -> Result<()> {
        if let (Factor::Dense(rhs), Some(limits)) = (&self.rhs, self.lhs.device().gpu())
            && let Some(of_rows) = norm.of_rows()?
            && self.up.is_some() == self.twin_of(rhs).is_some()
        {
            let out = self.missing_axes().try_fold(out.reborrow(), TensorMut::unsqueeze)?;
            if gpu::matmul::run_normed::<T>(
                &self.call(rhs, checked),
                &of_rows,
                &out.writing(),
                limits,
            )? {
                return Ok(());
            }
        }
        let plain = Self { lhs: norm.run()?, norm: None, ..self.clone() };
        plain.execute(plain.check()?.0, out)
    }

    /// A product with no gate.
    fn dense(&self, rhs: &AnyTensor, checked: &Checked, mut out: TensorMut<'_, U>) -> Result<()> {
        let [lhs_lines, rhs_lines] = checked.layouts;
        let Some(limits) = self.lhs.device().gpu() else {
            let operands = [self.lhs.with_layout(lhs_lines).into(), rhs.with_layout(rhs_lines)];
            return cpu::matmul::run(&operands, &checked.epilogue, &mut out);
        };
        let out = out.writing();
        if !gpu::matmul::run(&self.call(rhs, checked), &out, limits)? {
            let wide = widened(&rhs.with_layout(rhs_lines))?;
            let layouts = [lhs_lines, *wide.layout()];
            gpu::matmul::run(&Call { layouts, ..self.call(&wide, checked) }, &out, limits)?;
        }
        Ok(())
    }

    /// A gated product: in one kernel where there is one for it.
    fn gate(&self, up: &Factor, checked: Checked, mut out: TensorMut<'_, U>) -> Result<()> {
        if let (Factor::Dense(rhs), Some(limits)) = (&self.rhs, self.lhs.device().gpu())
            && self.twin_of(rhs).is_some()
        {
            let out = self.missing_axes().try_fold(out.reborrow(), TensorMut::unsqueeze)?;
            if gpu::matmul::run(&self.call(rhs, &checked), &out.writing(), limits)? {
                return Ok(());
            }
        }
        match (self.rhs.quantized(), up.quantized()) {
            (Some(gate), Some(up))
                if !self.has_few_rows(&checked) && gate.layout().len() <= BAND =>
            {
                let dense = |weights: &QuantizedTensor| {
                    Ok::<_, Error>(Factor::Dense(weights.dequantize::<T>()?.t()?.into()))
                };
                Self { rhs: dense(gate)?, up: Some(dense(up)?), ..self.clone() }
                    .execute(checked, out)
            }
            _ => self.gate_apart(up, out),
        }
    }

    /// Decodes the blocks on their way to the multiplier.
    fn thin(
        &self,
        weights: &QuantizedTensor,
        up: Option<&QuantizedTensor>,
        epilogue: &Epilogue,
        mut out: TensorMut<'_, U>,
    ) -> Result<()> {
        let Some(limits) = self.lhs.device().gpu() else {
            return cpu::matmul::run_quantized(
                &self.lhs.clone().into(),
                weights,
                epilogue,
                &mut out,
            );
        };
        let mut x = self.lhs.clone();
        if !x.is_contiguous() || !x.reading().is_in_packs(16 / size_of::<T>()) {
            // SAFETY: the copy writes every element, or the tensor is dropped.
            x = unsafe { Tensor::uninit(x.device(), x.shape()) }?;
            x.copy_from(&self.lhs)?;
        }
        gpu::quantized::multiply(
            &ThinProduct { x: x.reading(), weights, up, epilogue },
            limits,
            &out.writing(),
        )
    }

    /// Converts the weights to `T`, some rows at a time, for the kernels of plain products.
    fn in_bands(
        &self,
        weights: &QuantizedTensor,
        whole: &Checked,
        mut out: TensorMut<'_, U>,
    ) -> Result<()> {
        let (_, [n, k]) = split_matrix(&whole.layouts[1]);
        let rows = 1 << (BAND / k.max(1)).max(1).ilog2();
        for start in (0..n).step_by(rows) {
            let len = rows.min(n - start);
            let band = weights.narrow(start, len)?.dequantize::<T>()?;
            let lines =
                band.layout().broadcast_to(OP, whole.layouts[1].narrow(-2, 0, len)?.shape())?;
            let part = |addend: &Option<AnyTensor>| {
                addend.as_ref().map(|addend| addend.narrow(-1, start, len)).transpose()
            };
            let (bias, residual) = (part(&whole.epilogue.bias)?, part(&whole.epilogue.residual)?);
            let layouts: [Layout; 2] = [whole.layouts[0], lines];
            let checked =
                Checked { layouts, epilogue: Epilogue { bias, residual, ..whole.epilogue } };
            self.dense(&band.into(), &checked, out.reborrow().narrow(-1, start, len)?)?;
        }
        Ok(())
    }

    /// Computes both products in f32, and joins them in a pass of its own.
    fn gate_apart(&self, up: &Factor, mut out: TensorMut<'_, U>) -> Result<()> {
        const SHORT: &str = "the expression is short";
        static JOIN: LazyLock<Fused<2>> =
            LazyLock::new(|| Fused::new(|[gate, up]| gate * up).expect(SHORT));
        static JOIN_AND_ADD: LazyLock<Fused<3>> =
            LazyLock::new(|| Fused::new(|[gate, up, residual]| gate * up + residual).expect(SHORT));

        let gate = Self { up: None, residual: None, ..self.clone() }.output::<f32>();
        let up = Matmul { rhs: up.clone(), scale: 1.0, bias: None, ..gate.clone() };
        let (gate, up) = (gate.run()?, up.activation(Activation::Identity).run()?);
        let Some(residual) = &self.residual else {
            return JOIN.run_into([&gate, &up], &mut out);
        };
        let wide = residual.downcast::<f32>().map(Tensor::as_input);
        let residual = wide.or(residual.downcast::<T>().map(Tensor::as_input));
        let residual = residual.expect("it was checked to be `T` or `U`, which is `T` or f32");
        JOIN_AND_ADD.run_into([gate.as_input(), up.as_input(), residual], &mut out)
    }
}

/// Weights of halves as f32, each converted once however often it is broadcast.
fn widened(weights: &AnyTensor) -> Result<AnyTensor> {
    let distinct = weights.with_layout(weights.layout().distinct()?);
    let wide = match distinct.downcast::<f16>() {
        Some(halves) => halves.cast::<f32>(),
        None => distinct.downcast::<bf16>().expect("weights of another type are halves").cast(),
    };
    Ok(wide?.broadcast_to(weights.shape())?.into())
}

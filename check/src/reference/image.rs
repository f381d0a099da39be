//! Pooling, interpolation and group norm, from PyTorch's definitions.

use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};

use super::Reference;
use super::operand::{Operand, coordinates};
use super::scalar::{Estimate, TINY, Unary, pow2};
use crate::Case;

/// The inputs that one output meets along an axis, each with its weight.
type Taps = Vec<(usize, f64)>;

pub fn resample(case: &Case) -> Result<Reference> {
    let (x, op) = (Operand::float(case, "x")?, case.op().to_owned());
    let axes = if op == "interpolate" { x.rank().saturating_sub(2) } else { 2 };
    ensure!(matches!(x.rank(), 3 | 4), "the rank is wrong");
    let outer = x.rank() - axes;
    let mut shape = x.shape[..outer].to_vec();
    let mut rules: Vec<Box<dyn Fn(usize) -> Taps + Sync>> = Vec::new();
    for (axis, &len) in x.shape[outer..].iter().enumerate() {
        ensure!((1..1 << 31).contains(&len), "a plane is empty or too large");
        if op == "max_pool2d" || op == "avg_pool2d" {
            let pool = Pool::of(case, axis, len)?;
            shape.push(pool.outputs);
            rules.push(Box::new(move |output| pool.taps(output)));
        } else {
            let (outputs, resize) =
                (case.per_axis("size", axes, 0)?[axis], Resize::of(case, axes)?);
            ensure!((1..1 << 31).contains(&outputs), "the size is out of range");
            shape.push(outputs);
            rules.push(Box::new(move |output| resize.taps(output, len, outputs)));
        }
    }

    let (dtype, result) = (case.output_dtype()?, shape.clone());
    let terms = move |position: usize| {
        let at = coordinates(position, &shape);
        let plane = at[..outer].iter().zip(&x.strides).map(|(at, stride)| at * stride).sum();
        let mut terms: Taps = vec![(plane, 1.0)];
        for (axis, rule) in (outer..).zip(&rules) {
            let (taps, stride) = (rule(at[axis]), x.strides[axis]);
            let spread = |&(offset, gain): &(usize, f64)| {
                taps.iter().map(move |tap| (offset + tap.0 * stride, gain * tap.1))
            };
            terms = terms.iter().flat_map(spread).collect();
        }
        Vec::from_iter(terms.into_iter().map(|(offset, gain)| (x.load(offset), gain)))
    };
    if op == "max_pool2d" || op == "interpolate" && case.mode()? == "nearest" {
        let greater = |peak: f64, (x, _): (f64, f64)| if x > peak || x.is_nan() { x } else { peak };
        return Reference::exact(dtype, result, move |i| {
            terms(i).into_iter().fold(f64::NEG_INFINITY, greater)
        });
    }
    Reference::rounded(dtype, result, move |i| {
        let terms = terms(i);
        let mass = |(x, gain): &(f64, f64)| x.abs() * if op == "interpolate" { 1.0 } else { *gain };
        let value = terms.iter().map(|(x, gain)| x * gain).sum();
        Estimate { value, slack: terms.iter().map(mass).sum::<f64>() * pow2(-20) }
    })
}

/// A sliding window along one axis.
struct Pool {
    len: i128,
    kernel: i128,
    stride: i128,
    padding: i128,
    dilation: i128,
    counts_padding: bool,
    outputs: usize,
}

impl Pool {
    fn of(case: &Case, axis: usize, len: usize) -> Result<Self> {
        let [kernel, stride, padding, dilation] =
            case.window_options()?.map(|pair| pair[axis] as i128);
        ensure!(
            [kernel, stride, dilation].iter().all(|n| (1..1 << 31).contains(n)),
            "an option is out of range"
        );
        ensure!(2 * padding <= kernel, "the padding is more than half the kernel");
        let (len, ceil_mode) = (len as i128, case.flag("ceil_mode")?);
        let room = len + 2 * padding - dilation * (kernel - 1) - 1;
        let mut outputs = (room + if ceil_mode { stride - 1 } else { 0 }).div_euclid(stride) + 1;
        if ceil_mode && (outputs - 1) * stride >= len + padding {
            outputs -= 1;
        }
        let outputs =
            usize::try_from(outputs).ok().filter(|&n| n > 0).context("the output is empty")?;
        let counts_padding = case.option("count_include_pad")?.unwrap_or(true);
        Ok(Self { len, kernel, stride, padding, dilation, counts_padding, outputs })
    }

    fn taps(&self, output: usize) -> Taps {
        let start = output as i128 * self.stride - self.padding;
        let below = |limit: i128| {
            ((limit - start).max(0) as u128)
                .div_ceil(self.dilation as u128)
                .min(self.kernel as u128) as i128
        };
        let inside = below(0)..below(self.len);
        let count = if self.counts_padding {
            below(self.len + self.padding)
        } else {
            inside.end - inside.start
        };
        inside.map(|tap| ((start + tap * self.dilation) as usize, 1.0 / count as f64)).collect()
    }
}

#[derive(Clone, Copy)]
enum Resize {
    Adaptive,
    Nearest,
    Linear { align_corners: bool },
}

impl Resize {
    fn of(case: &Case, axes: usize) -> Result<Self> {
        Ok(match case.op() {
            "interpolate" => case
                .interpolation(axes)?
                .map_or(Self::Nearest, |align_corners| Self::Linear { align_corners }),
            _ => Self::Adaptive,
        })
    }

    fn taps(self, output: usize, inputs: usize, outputs: usize) -> Taps {
        let (at, [from, to]) = (output as f64, [inputs, outputs].map(|len| len as f64));
        let place = match self {
            Self::Nearest => return vec![(output * inputs / outputs, 1.0)],
            Self::Adaptive => {
                let share = output * inputs / outputs..((output + 1) * inputs).div_ceil(outputs);
                return share.clone().map(|input| (input, 1.0 / share.len() as f64)).collect();
            }
            Self::Linear { align_corners: true } => at * (from - 1.0) / (to - 1.0).max(1.0),
            Self::Linear { align_corners: false } => {
                ((at + 0.5) * from / to - 0.5).clamp(0.0, from - 1.0)
            }
        };
        let neighbours =
            [(place as usize, 1.0 - place.fract()), (place as usize + 1, place.fract())];
        neighbours.into_iter().filter(|&(_, weight)| weight > 0.0).collect()
    }
}

pub fn group_norm(case: &Case) -> Result<Reference> {
    let (x, groups) = (Operand::float(case, "x")?, case.option("groups")?.unwrap_or(1usize));
    ensure!(
        x.rank() >= 2 && groups > 0 && x.shape[1].is_multiple_of(groups),
        "the groups do not fit"
    );
    let (channels, eps) = (x.shape[1], f64::from(case.number("eps", 1e-5)? as f32));
    ensure!((0.0..f64::INFINITY).contains(&eps), "eps is out of range");
    let table = |name| Operand::optional(case, name, &[x.dtype()]);
    let (weight, bias) = (table("weight")?, table("bias")?);
    ensure!(
        weight.iter().chain(&bias).all(|it| it.shape == [channels]),
        "a table needs one value a channel"
    );
    let activation =
        case.option::<String>("activation")?.map(|name| Unary::named(&name)).transpose()?;
    let scalars = case.unary_scalars()?.map(|scalar| scalar as f32);

    let lines = if x.len() == 0 { 0 } else { x.shape[0] * groups };
    let (len, moments) = (x.len() / lines.max(1), vec![OnceLock::new(); lines]);
    Reference::rounded(case.output_dtype()?, x.shape.clone(), move |i| {
        let &(mean, deviation) = moments[i / len].get_or_init(|| {
            let line = || (0..len).map(|j| x.at(i / len * len + j));
            let mean = line().sum::<f64>() / len as f64;
            (mean, (line().map(|x| (x - mean).powi(2)).sum::<f64>() / len as f64 + eps).sqrt())
        });
        let channel = i / (x.len() / x.shape[0] / channels) % channels;
        let [weight, bias] = [(&weight, 1.0), (&bias, 0.0)]
            .map(|(table, default)| table.as_ref().map_or(default, |it| it.at(channel)));
        let normalised = (x.at(i) - mean) / deviation;
        let value = normalised * weight + bias;
        let slack = ((normalised.abs() + 1.0) * weight.abs() + bias.abs()) * pow2(-19) + TINY;
        activation.map_or(Estimate { value, slack }, |f| {
            let activated = f.estimate(value, scalars, warpsmith::DType::F32);
            Estimate { value: activated.value, slack: slack + activated.slack }
        })
    })
}

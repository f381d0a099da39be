//! cuBLAS as the matmul peer: f32 accumulation, no reduced-precision reduction, a full workspace.

mod library;

use std::ffi::c_int;
use std::fmt;

use anyhow::{Result, ensure};
use warpsmith::{Device, Float, Launch, Tensor};
use warpsmith_check::device::dispatch::FloatType;
use warpsmith_check::{AnyTensor, CaseTensor, Inputs, with_float};

use self::library::{Api, Handle, Status};
use super::timing::Contestant;

/// What NVIDIA recommends for Hopper, and more than enough for earlier GPUs.
const WORKSPACE_BYTES: usize = 32 << 20;

const DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;
const COMPUTE_32F: c_int = 68;
const COMPUTE_32F_FAST_TF32: c_int = 77;
const DEFAULT_ALGORITHM: c_int = -1;

/// A cuBLAS handle, which lives as long as the process.
pub struct Cublas {
    api: Api,
    handle: Handle,
    version: c_int,
}

impl Cublas {
    pub fn load(device: &Device) -> Result<Self> {
        let (api, mut handle, mut version) = (Api::load()?, 0, 0);
        // SAFETY: `enqueue` makes the device's context current, and these calls queue no work.
        unsafe {
            device.launch().enqueue(|_| {
                succeeded((api.create)(&mut handle))?;
                succeeded((api.set_math_mode)(handle, DISALLOW_REDUCED_PRECISION_REDUCTION))?;
                succeeded((api.get_version)(handle, &mut version))
            })
        }??;
        Ok(Self { api, handle, version })
    }

    /// The product of each copy's `lhs` and `rhs`: batches of matrices, row-major or transposed.
    pub fn contestant<'a>(
        &'a self,
        inputs: &'a [Inputs],
        tf32: bool,
    ) -> Result<Box<dyn Contestant + 'a>> {
        let (lhs, rhs) = (inputs[0].any("lhs")?, inputs[0].any("rhs")?);
        let shape = [lhs.shape()[0], lhs.shape()[1], rhs.shape()[2]];
        let compute_type = if tf32 { COMPUTE_32F_FAST_TF32 } else { COMPUTE_32F };
        with_float!(lhs.dtype(), T => {
            let device = lhs.typed::<T>()?.device();
            let outputs = inputs.iter().map(|_| Tensor::<T>::zeros(device, shape));
            let outputs = outputs.collect::<Result<_, _>>()?;
            Ok(Box::new(CublasCall { cublas: self, inputs, outputs, compute_type }))
        })
    }
}

impl fmt::Display for Cublas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.version;
        write!(f, "cuBLAS {}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
    }
}

struct CublasCall<'a, T> {
    cublas: &'a Cublas,
    inputs: &'a [Inputs],
    outputs: Vec<Tensor<T>>,
    compute_type: c_int,
}

/// A batch of matrices as column-major cuBLAS sees their transposes.
struct Matrices {
    address: u64,
    transpose: c_int,
    leading: c_int,
    batch_stride: i64,
}

impl Matrices {
    fn new<T: Float>(launch: &mut Launch, tensor: &Tensor<T>) -> Result<Self> {
        let (rows, columns) = (tensor.shape()[1], tensor.shape()[2]);
        let transposed = tensor.strides()[2] != 1;
        Ok(Self {
            address: launch.read(tensor)?.address(),
            transpose: transposed.into(),
            leading: if transposed { rows } else { columns }.try_into()?,
            batch_stride: (rows * columns).try_into()?,
        })
    }
}

impl<T: Float> Contestant for CublasCall<'_, T> {
    fn call(&mut self, copy: usize) -> Result<()> {
        let (lhs, rhs) = (self.inputs[copy].get::<T>("lhs")?, self.inputs[copy].get::<T>("rhs")?);
        let [batch, m, k, n] =
            [lhs.shape()[0], lhs.shape()[1], lhs.shape()[2], rhs.shape()[2]].map(c_int::try_from);
        let (batch, m, k, n) = (batch?, m?, k?, n?);
        let data_type = match T::FLOAT_TYPE {
            FloatType::F16 => 2,
            FloatType::BF16 => 14,
            FloatType::F32 => 0,
        };
        let mut launch = lhs.device().launch();
        // A row-major product is the column-major product of the transposes, in reverse order.
        let (a, b) = (Matrices::new(&mut launch, rhs)?, Matrices::new(&mut launch, lhs)?);
        let c = launch.write(&mut self.outputs[copy])?.address();
        let workspace = launch.scratch::<u8>(WORKSPACE_BYTES)?.address();
        let Cublas { api, handle, .. } = self.cublas;
        // SAFETY: the launch handed out every buffer, and the sizes passed are their tensors'.
        unsafe {
            launch.enqueue(|stream| {
                // In this order, for setting the stream forgets the workspace.
                succeeded((api.set_stream)(*handle, stream))?;
                succeeded((api.set_workspace)(*handle, workspace as _, WORKSPACE_BYTES))?;
                #[rustfmt::skip]
                let status = (api.gemm)(
                    *handle, a.transpose, b.transpose, n, m, k, &1.0,
                    a.address, data_type, a.leading, a.batch_stride,
                    b.address, data_type, b.leading, b.batch_stride, &0.0,
                    c, data_type, n, i64::from(m) * i64::from(n),
                    batch, self.compute_type, DEFAULT_ALGORITHM,
                );
                succeeded(status)
            })
        }?
    }

    fn result(&self) -> Option<AnyTensor> {
        Some(self.outputs[0].clone().into())
    }
}

fn succeeded(status: Status) -> Result<()> {
    ensure!(status == 0, "cuBLAS failed with status {status}");
    Ok(())
}

//! The tensors that a graph takes and gives.

use warpsmith_device::Element;

use crate::{Device, Error, Result, Tensor};

/// What goes into and comes out of a [`Graph`](super::Graph): a tensor, nothing, or an array, a `Vec`
/// or a tuple (of up to four) of these.
pub trait Tensors: sealed::Slots {}

impl<S: sealed::Slots> Tensors for S {}

pub(super) mod sealed {
    use crate::{Device, Result};

    pub trait Slots: Sized {
        /// Contiguous copies on `device`.
        fn duplicate(&self, device: &Device) -> Result<Self>;
        fn ensure_like(&self, values: &Self) -> Result<()>;
        /// Gives the result of `duplicate` new values, where a recording will find them.
        fn refill(&mut self, values: &Self) -> Result<()>;
        /// Parts a closure's results from its inputs and its state.
        fn isolate(&mut self) -> Result<()>;
    }
}

impl<T: Element> sealed::Slots for Tensor<T> {
    fn duplicate(&self, device: &Device) -> Result<Self> {
        self.copy_to(device)
    }

    fn ensure_like(&self, values: &Self) -> Result<()> {
        if self.shape() == values.shape() {
            return Ok(());
        }
        Err(mismatch(format!("shape {:?}", self.shape()), format!("{:?}", values.shape())))
    }

    fn refill(&mut self, values: &Self) -> Result<()> {
        // The closure may have kept a clone, which must keep the old values.
        if !self.is_writable() {
            return values.copy_to(self.device()).map(|copy| *self = copy);
        }
        self.view_mut()?.overwrite(values)
    }

    fn isolate(&mut self) -> Result<()> {
        if self.is_shared() {
            *self = self.copy_to(self.device())?;
        }
        self.stop_watching();
        Ok(())
    }
}

impl<S: sealed::Slots> sealed::Slots for Vec<S> {
    fn duplicate(&self, device: &Device) -> Result<Self> {
        self.iter().map(|slot| slot.duplicate(device)).collect()
    }

    fn ensure_like(&self, values: &Self) -> Result<()> {
        if self.len() != values.len() {
            return Err(mismatch(format!("{} inputs", self.len()), values.len().to_string()));
        }
        self.iter().zip(values).try_for_each(|(slot, value)| slot.ensure_like(value))
    }

    fn refill(&mut self, values: &Self) -> Result<()> {
        self.iter_mut().zip(values).try_for_each(|(slot, value)| slot.refill(value))
    }

    fn isolate(&mut self) -> Result<()> {
        self.iter_mut().try_for_each(S::isolate)
    }
}

impl<S: sealed::Slots, const N: usize> sealed::Slots for [S; N] {
    fn duplicate(&self, device: &Device) -> Result<Self> {
        let copies = self.iter().map(|slot| slot.duplicate(device)).collect::<Result<Vec<_>>>()?;
        Ok(copies.try_into().ok().expect("there is a copy of each"))
    }

    fn ensure_like(&self, values: &Self) -> Result<()> {
        self.iter().zip(values).try_for_each(|(slot, value)| slot.ensure_like(value))
    }

    fn refill(&mut self, values: &Self) -> Result<()> {
        self.iter_mut().zip(values).try_for_each(|(slot, value)| slot.refill(value))
    }

    fn isolate(&mut self) -> Result<()> {
        self.iter_mut().try_for_each(S::isolate)
    }
}

macro_rules! tuple_slots {
    ($(($($S:ident $field:tt),*))*) => {$(
        #[allow(unused_variables, reason = "the empty tuple")]
        impl<$($S: sealed::Slots),*> sealed::Slots for ($($S,)*) {
            fn duplicate(&self, device: &Device) -> Result<Self> {
                Ok(($(self.$field.duplicate(device)?,)*))
            }

            fn ensure_like(&self, values: &Self) -> Result<()> {
                $(self.$field.ensure_like(&values.$field)?;)*
                Ok(())
            }

            fn refill(&mut self, values: &Self) -> Result<()> {
                $(self.$field.refill(&values.$field)?;)*
                Ok(())
            }

            fn isolate(&mut self) -> Result<()> {
                $(self.$field.isolate()?;)*
                Ok(())
            }
        }
    )*};
}

tuple_slots! { () (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }

fn mismatch(captured: String, given: String) -> Error {
    Error::invalid("set_inputs", format!("the graph was captured with {captured}, and got {given}"))
}

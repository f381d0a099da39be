//! The instances that a `#[kernel]` lists, as data. Plans choose among them, so a tile is named once.

use core::any::TypeId;

use crate::{DType, Kernel, KernelInfo, with_element, with_word};

/// The value of one generic parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A type.
    Type(TypeId),
    /// An integer, or a flag as 0 or 1.
    Number(i128),
}

/// One instance of a kernel. `#[kernel] fn name` gives them all from `name_instances()`.
#[derive(Clone, Copy, Debug)]
pub struct Instance {
    /// Its name, tiers and launch bounds.
    pub info: &'static KernelInfo,
    params: TypeId,
    arguments: &'static [(&'static str, Argument)],
}

impl Instance {
    /// # Panics
    /// If the kernel's declaration does not list it.
    pub fn new<P: 'static>(kernel: Kernel<P>, arguments: &'static [(&str, Argument)]) -> Self {
        let info = kernel.info().expect("the list and the handles come from one declaration");
        Self { info, params: TypeId::of::<P>(), arguments }
    }

    /// Its handle. A launch refuses it unless its parameters are a `P`.
    #[inline]
    pub fn kernel<P: 'static>(&self) -> Kernel<P> {
        match self.params == TypeId::of::<P>() {
            true => Kernel::found(self.info),
            false => Kernel::missing(core::any::type_name::<Kernel<P>>()),
        }
    }

    /// The constant parameter `name`, if there is one.
    pub fn number(&self, name: &str) -> Option<u32> {
        match self.argument(name)? {
            Argument::Number(number) => number.try_into().ok(),
            Argument::Type(_) => None,
        }
    }

    /// The type parameter `name`, if there is one and it is an element type.
    pub fn dtype(&self, name: &str) -> Option<DType> {
        let argument = self.argument(name)?;
        let is = |dtype: &DType| {
            argument == Argument::Type(with_element!(dtype, T => TypeId::of::<T>()))
        };
        DType::ALL.into_iter().find(is)
    }

    /// Whether the type parameter `name` is `dtype`, or the word that holds one.
    pub fn takes(&self, name: &str, dtype: DType) -> bool {
        let word = Argument::Type(with_word!(dtype, W => TypeId::of::<W>()));
        self.dtype(name) == Some(dtype) || self.argument(name) == Some(word)
    }

    fn argument(&self, name: &str) -> Option<Argument> {
        self.arguments.iter().find(|(ours, _)| *ours == name).map(|&(_, argument)| argument)
    }
}

//! Shorthands for inline PTX.

/// An instruction with effects: it keeps its place among the others.
macro_rules! ptx {
    ($($asm:tt)*) => { core::arch::asm!($($asm)*, options(nostack)) };
}

/// An instruction with effects whose result is operand 0.
macro_rules! ptx_value {
    ($class:ident: $ty:ty, $template:expr $(, $($operands:tt)*)?) => {{
        let result: $ty;
        core::arch::asm!($template, out($class) result, $($($operands)*,)? options(nostack));
        result
    }};
}

/// An instruction with effects, which runs only if a word is not 0.
macro_rules! ptx_if {
    ($word:expr, $template:literal, $($operands:tt)*) => {
        ptx!(
            concat!("{{ .reg .pred p; setp.ne.b32 p, {word}, 0; @p ", $template, " }}"),
            $($operands)*, word = in(reg32) $word
        )
    };
}

/// A pure function of its operands, which the compiler may move, merge or drop.
macro_rules! ptx_pure {
    ($class:ident: $ty:ty, $template:expr $(, $($operands:tt)*)?) => {{
        let result: $ty;
        core::arch::asm!(
            $template, out($class) result, $($($operands)*,)? options(pure, nomem, nostack)
        );
        result
    }};
}

/// Loads a `$ty` of 1, 2, 4, 8 or a multiple of 16 bytes with the widest form of `$op`.
macro_rules! ptx_load {
    ($op:literal, $ty:ty, $class:ident, $address:expr) => {{
        const { $crate::asm::assert_one_access(size_of::<$ty>()) };
        let address = $address;
        let mut value = core::mem::MaybeUninit::<$ty>::uninit();
        let to = value.as_mut_ptr();
        match size_of::<$ty>() {
            1 => to.cast::<u8>().write(ptx_value!(reg16: u16, concat!($op, ".u8 {}, [{}];"), in($class) address) as u8),
            2 => to.cast::<u16>().write_unaligned(ptx_value!(reg16: u16, concat!($op, ".b16 {}, [{}];"), in($class) address)),
            4 => to.cast::<u32>().write_unaligned(ptx_value!(reg32: u32, concat!($op, ".b32 {}, [{}];"), in($class) address)),
            8 => {
                let mut w = [0u32; 2];
                ptx!(concat!($op, ".v2.b32 {{{}, {}}}, [{}];"), out(reg32) w[0], out(reg32) w[1], in($class) address);
                to.cast::<[u32; 2]>().write_unaligned(w);
            }
            bytes => {
                let mut address = address;
                for piece in 0..bytes / 16 {
                    let mut w = [0u32; 4];
                    ptx!(
                        concat!($op, ".v4.b32 {{{}, {}, {}, {}}}, [{}];"),
                        out(reg32) w[0], out(reg32) w[1], out(reg32) w[2], out(reg32) w[3], in($class) address
                    );
                    to.cast::<[u32; 4]>().add(piece).write_unaligned(w);
                    address += 16;
                }
            }
        }
        value.assume_init()
    }};
}

/// Stores a `$ty` of 1, 2, 4, 8 or a multiple of 16 bytes with the widest form of `$op`.
macro_rules! ptx_store {
    ($op:literal, $ty:ty, $class:ident, $address:expr, $value:expr) => {{
        const { $crate::asm::assert_one_access(size_of::<$ty>()) };
        let (address, value): (_, $ty) = ($address, $value);
        let from = &raw const value;
        match size_of::<$ty>() {
            1 => ptx!(concat!($op, ".u8 [{}], {};"), in($class) address, in(reg16) u16::from(from.cast::<u8>().read())),
            2 => ptx!(concat!($op, ".b16 [{}], {};"), in($class) address, in(reg16) from.cast::<u16>().read_unaligned()),
            4 => ptx!(concat!($op, ".b32 [{}], {};"), in($class) address, in(reg32) from.cast::<u32>().read_unaligned()),
            8 => {
                let w = from.cast::<[u32; 2]>().read_unaligned();
                ptx!(concat!($op, ".v2.b32 [{}], {{{}, {}}};"), in($class) address, in(reg32) w[0], in(reg32) w[1]);
            }
            bytes => {
                let mut address = address;
                for piece in 0..bytes / 16 {
                    let w = from.cast::<[u32; 4]>().add(piece).read_unaligned();
                    ptx!(
                        concat!($op, ".v4.b32 [{}], {{{}, {}, {}, {}}};"),
                        in($class) address, in(reg32) w[0], in(reg32) w[1], in(reg32) w[2], in(reg32) w[3]
                    );
                    address += 16;
                }
            }
        }
    }};
}

pub(crate) const fn assert_one_access(bytes: usize) {
    let fits = bytes.is_power_of_two() || bytes.is_multiple_of(16);
    assert!(fits, "an access is 1, 2, 4, 8 or a multiple of 16 bytes");
}

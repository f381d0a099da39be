//! Short names for the registers of the shipped modules, which are half of their text. The assembler
//! makes the same code from any names.
//!
//! A class is a letter: `p` for predicates, and `h`, `r` and `d` for 16, 32 and 64 bits. Registers
//! are numbered in the order of their first use, and another letter stands for the hundreds of an `r` or
//! a `d`: `B7` is `r207`, and `c7` is `d207`.

use std::collections::HashMap;
use std::fmt::Write;

/// The compiler's name for each class, and ours.
const CLASSES: [(&str, char); 4] = [("rd", 'd'), ("rs", 'h'), ("r", 'r'), ("p", 'p')];

/// The letters of a class's hundreds, from the first on. With digits after them, none is a type's name.
pub(crate) const HUNDREDS: [(char, &str); 2] =
    [('r', "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), ('d', "acegijklmnoqtwxyz")];

fn hundreds(class: char) -> &'static str {
    HUNDREDS.iter().find(|&&(own, _)| own == class).map_or("", |&(_, letters)| letters)
}

/// Renames the compiler's own registers. A special one, such as `%pm0`, stays.
pub(crate) fn shorten(text: &str) -> String {
    let (mut numbers, mut counts) = (HashMap::new(), HashMap::<char, usize>::new());
    let mut pieces = text.split('%');
    let mut short = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let register = CLASSES.iter().find_map(|&(name, class)| {
            let (number, rest) = leading_number(piece.strip_prefix(name)?)?;
            Some((class, number, rest))
        });
        let Some((class, old, rest)) = register else {
            short.extend(["%", piece]);
            continue;
        };
        let count = counts.entry(class).or_default();
        let number = *numbers.entry((class, old)).or_insert(*count);
        *count = (number + 1).max(*count);
        short.extend([name(class, number).as_str(), rest]);
    }
    short
        .split_inclusive('\n')
        .map(|line| redeclared(line, &counts).unwrap_or(line.into()))
        .collect()
}

fn name(class: char, number: usize) -> String {
    match hundreds(class).chars().nth((number / 100).wrapping_sub(1)) {
        Some(letter) => format!("{letter}{}", number % 100),
        None => format!("{class}{number}"),
    }
}

/// The lines that take the place of one that declares a class.
fn redeclared(line: &str, counts: &HashMap<char, usize>) -> Option<String> {
    let (declaration, rest) = line.split_once('%').filter(|_| line.starts_with(".reg "))?;
    let &(_, class) = CLASSES.iter().find(|(name, _)| rest.starts_with(&format!("{name}<")))?;
    let count = counts.get(&class).copied().unwrap_or(1);
    let others = hundreds(class).chars().take(count / 100).map(|letter| (letter, 100));
    let ranges = [(class, count)].into_iter().chain(others);
    Some(ranges.map(|(letter, count)| format!("{declaration}{letter}<{count}>;\n")).collect())
}

/// Writes each register of a [`shorten`]ed module as `#`, its class, and how many of that class have
/// been introduced since it: 0 for a new one. Code that repeats then repeats letter for letter, and
/// compresses to half. The library's `modules.rs` undoes this.
pub(crate) fn relative(text: &str) -> String {
    const BEFORE_OPERAND: [char; 6] = [' ', ',', '[', '{', '@', '!'];
    let (mut coded, mut counts) = (String::new(), [0; 128]);
    for piece in text.split_inclusive(BEFORE_OPERAND) {
        match register(piece) {
            Some((class, number, rest)) if number <= counts[class as usize] => {
                let count = &mut counts[class as usize];
                _ = write!(coded, "#{class}{}{rest}", *count - number);
                *count += usize::from(number == *count);
            }
            _ => coded += piece,
        }
    }
    coded
}

/// The class and the number of the register that `text` starts with, and what follows it.
fn register(text: &str) -> Option<(char, usize, &str)> {
    let (letter, rest) = text.split_at_checked(1)?;
    let (class, before) =
        CLASSES.iter().find_map(|&(_, class)| match letter.starts_with(class) {
            true => Some((class, 0)),
            false => Some((class, 100 * (hundreds(class).find(letter)? + 1))),
        })?;
    leading_number(rest).map(|(number, rest)| (class, before + number, rest))
}

fn leading_number(text: &str) -> Option<(usize, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    Some((digits.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registers_are_numbered_by_first_use_and_special_ones_stay() {
        let text =
            ".reg .b32 %r<9>;\n@!%p4 mov.u32 %r8,%pm0;\nld.u16 %rs2,[%rd7+2];\nadd %r3,%r8,1;\n";
        let short = ".reg .b32 r<2>;\n@!p0 mov.u32 r0,%pm0;\nld.u16 h0,[d0+2];\nadd r1,r0,1;\n";
        let coded =
            ".reg .b32 r<2>;\n@!#p0 mov.u32 #r0,%pm0;\nld.u16 #h0,[#d0+2];\nadd #r0,#r2,1;\n";
        assert_eq!(shorten(text), short);
        assert_eq!(relative(short), coded);
    }

    #[test]
    fn every_register_has_a_name_of_its_own_that_is_declared() {
        let uses: String = (0..2800).map(|number| format!("mov {{%r{number}}};\n")).collect();
        let short = shorten(&format!(".reg .b32 %r<2800>;\n{uses}"));
        for part in ["{r99}", "{A0}", "{Z99}", "{r2700}", "r<2800>", "A<100>", "Z<100>"] {
            assert_eq!(short.matches(part).count(), 1, "{part}");
        }
        assert_eq!(relative(&short).matches("{#r0}").count(), 2800);
        let wide = shorten(&format!(".reg .b64 %rd<2800>;\n{}", uses.replace("%r", "%rd")));
        for part in ["{d99}", "{a0}", "{z99}", "{d1800}", "d<2800>", "z<100>"] {
            assert_eq!(wide.matches(part).count(), 1, "{part}");
        }
        assert_eq!(relative(&wide).matches("{#d0}").count(), 2800);
    }
}

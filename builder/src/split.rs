//! Cuts the compiler's output into one module per kernel, and adds what rustc cannot express.
//!
//! The driver compiles a whole module when it loads it, so a program pays only for the kernels
//! that it uses. Names that depend on the rest of the crate or on the build's paths are replaced,
//! so a kernel's text changes only when the kernel does.

use crate::Module;
use crate::error::{Error, Result};

const BOUNDS_MARKER: &str = "// launch bounds ";

/// Spellings from which the assembler makes the same code.
const SHORTER: [(&str, &str); 6] =
    [(", ", ","), ("; ", ";"), ("{ ", "{"), (" {", "{"), (" [", "["), ("bra.uni ", "bra ")];

pub(crate) fn into_modules(ptx: &str, tier: &'static str) -> Result<Vec<Module>> {
    let (entries, others): (Vec<_>, Vec<_>) =
        items(ptx).into_iter().partition(|item| item.starts_with(".visible .entry "));
    let module = |entry: &String| {
        let kernel = symbol(entry).unwrap_or_default().to_owned();
        let text = with_dependencies(&patch(entry, &kernel)?, &others);
        if text.contains(".extern .func") {
            return Err(Error::Kernel {
                kernel,
                cause: "it calls a function that does not exist on the GPU",
            });
        }
        Ok(Module { kernel, tier, text: renumber_labels(&text) })
    };
    entries.iter().map(module).collect()
}

/// The top-level directives, variables and functions, without comments or needless spaces.
fn items(ptx: &str) -> Vec<String> {
    let (mut items, mut item, mut depth) = (Vec::new(), String::new(), 0);
    for line in ptx.lines().map(str::trim) {
        let code = if line.starts_with(BOUNDS_MARKER) {
            line
        } else {
            line.split("//").next().unwrap_or_default()
        };
        let code = code.split_whitespace().collect::<Vec<_>>().join(" ");
        let code = SHORTER.iter().fold(code, |code, (long, short)| code.replace(long, short));
        if code.is_empty() {
            continue;
        }
        depth += code.matches('{').count();
        depth -= code.matches('}').count();
        item += &code;
        item.push('\n');
        let is_header =
            [".version", ".target", ".address_size"].iter().any(|name| code.starts_with(name));
        if depth == 0 && (is_header || code.ends_with([';', '}'])) {
            items.push(std::mem::take(&mut item));
        }
    }
    items
}

/// The name that a function or variable defines.
fn symbol(item: &str) -> Option<&str> {
    let first_line = item.lines().next()?;
    let declaration = match first_line.split_once(".func (") {
        Some((_, result)) => result.split_once(')')?.1,
        None if first_line.ends_with('(')
            || first_line.ends_with("()")
            || first_line.contains(".func ") =>
        {
            first_line
        }
        None if first_line.contains(".global ") || first_line.contains(".const ") => first_line,
        None => return None,
    };
    declaration.split(['(', '[', '=', ';']).next()?.split_whitespace().last()
}

/// States the launch bounds, and names and aligns the parameter.
fn patch(entry: &str, kernel: &str) -> Result<String> {
    let undeclared =
        || Error::Kernel { kernel: kernel.to_owned(), cause: "it was not declared with #[kernel]" };
    let (before, rest) = entry.split_once(BOUNDS_MARKER).ok_or_else(undeclared)?;
    let (bounds, after) = rest.split_once('\n').ok_or_else(undeclared)?;
    let (threads, min_blocks) = bounds.split_once(' ').ok_or_else(undeclared)?;
    let directives = format!(")\n.maxntid {threads}\n.minnctapersm {min_blocks}\n{{");
    let entry = before.replacen(")\n{", &directives, 1) + after;
    // A tensor map needs 64 bytes of alignment, and rustc crashes on a parameter with more than 16.
    let entry = entry.replace(&format!("{kernel}_param_0"), "args");
    Ok(entry.replacen(".align 16 .b8 args[", ".align 64 .b8 args[", 1))
}

/// The entry after the header and every symbol that it needs, under neutral names.
fn with_dependencies(entry: &str, others: &[String]) -> String {
    let mut needed: Vec<&str> = Vec::new();
    loop {
        let is_needed = |item: &&String| symbol(item).is_none_or(|name| needed.contains(&name));
        let mut text: String =
            others.iter().filter(is_needed).map(String::as_str).chain([entry]).collect();
        let mut unmet =
            others.iter().filter_map(|item| symbol(item)).filter(|name| !needed.contains(name));
        if let Some(name) = unmet.find(|name| text.contains(name)) {
            needed.push(name);
            continue;
        }
        // Longest first, since one name may begin with another.
        let mut numbered: Vec<_> = needed.iter().enumerate().collect();
        numbered.sort_by_key(|(_, name)| std::cmp::Reverse(name.len()));
        for (number, name) in numbered {
            text = text.replace(name, &format!("symbol_{number}"));
        }
        return text;
    }
}

/// Drops the function's position in the crate from its labels: `$L__BB17_3` becomes `$3`.
fn renumber_labels(text: &str) -> String {
    let mut pieces = text.split("$L__BB");
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        text + "$" + piece.trim_start_matches(|c: char| c.is_ascii_digit()).trim_start_matches('_')
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CRATE: &str = "// Generated\n.version 8.0\n.target sm_80\n.address_size 64\n
        .global .align 4 .b8 table_1a2b[2] = {1, 2};
        .visible .entry first(\n .param .align 16 .b8 first_param_0[256]\n)\n{
            // launch bounds 384 1
            mov.u64 \t%rd1, table_1a2b; // a remark\n$L__BB7_1:\n bra $L__BB7_1;\n}
        .visible .entry second(\n .param .align 8 .b8 second_param_0[8]\n)\n{
            // launch bounds 32 4\n ret;\n}";

    #[test]
    fn each_kernel_gets_its_bounds_and_only_the_symbols_it_uses() {
        let modules = into_modules(CRATE, "sm_80").unwrap();
        let header = ".version 8.0\n.target sm_80\n.address_size 64\n";
        let first = ".global .align 4 .b8 symbol_0[2] ={1,2};\n.visible .entry first(\n\
            .param .align 64 .b8 args[256]\n)\n.maxntid 384\n.minnctapersm 1\n{\n\
            mov.u64 %rd1,symbol_0;\n$1:\nbra $1;\n}\n";
        let second = ".visible .entry second(\n.param .align 8 .b8 args[8]\n)\n\
            .maxntid 32\n.minnctapersm 4\n{\nret;\n}\n";
        let found: Vec<_> = modules.iter().map(|m| (m.kernel.as_str(), m.text.clone())).collect();
        assert_eq!(
            found,
            [("first", format!("{header}{first}")), ("second", format!("{header}{second}"))]
        );
    }

    #[test]
    fn an_entry_without_bounds_is_refused_by_name() {
        let error = into_modules(&CRATE.replace("launch bounds 32", ""), "sm_80").unwrap_err();
        assert_eq!(error.to_string(), "kernel second: it was not declared with #[kernel]");
    }
}

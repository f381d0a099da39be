//! Choosing rows and cases by name.

/// Whether `name` passes `filter`: commas separate alternatives, and every word of an alternative
/// must start a word of `name`, so that `f16` does not select `bf16`. Letter case does not count.
pub fn matches(filter: Option<&str>, name: &str) -> bool {
    let (filter, name) = (filter.map(str::to_lowercase), name.to_lowercase());
    let starts_a_word = |word: &str| {
        name.match_indices(word).any(|(at, _)| {
            !(word.starts_with(char::is_alphanumeric)
                && name[..at].ends_with(char::is_alphanumeric))
        })
    };
    filter.is_none_or(|filter| {
        let mut alternatives =
            filter.split(',').filter(|words| !words.trim().is_empty()).peekable();
        alternatives.peek().is_none()
            || alternatives.any(|words| words.split_whitespace().all(starts_a_word))
    })
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn words_narrow_and_commas_widen() {
        let selects = |filter| matches(Some(filter), "matmul square-4096-nt bf16");
        for filter in ["", "matmul", "4096 BF16", "-nt", "conv1d,square"] {
            assert!(selects(filter), "{filter}");
        }
        for filter in ["f16", "matmul 2048", "conv1d,"] {
            assert!(!selects(filter), "{filter}");
        }
    }
}

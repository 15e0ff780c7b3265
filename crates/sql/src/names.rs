//! How a name finds what it refers to: exactly first, then ignoring case.

/// Whether two names are the same but for letter case.
pub fn same_ignoring_case(left: &str, right: &str) -> bool {
    if left.is_ascii() && right.is_ascii() {
        left.eq_ignore_ascii_case(right)
    } else {
        left.to_lowercase() == right.to_lowercase()
    }
}

/// The candidates that `name` refers to: those spelt exactly so or, failing that, those that
/// differ only in case. More than one means that the name is ambiguous.
pub fn find_name<'a, T>(name: &str, candidates: impl IntoIterator<Item = (&'a str, T)>) -> Vec<T> {
    let (mut exact, mut folded) = (Vec::new(), Vec::new());
    for (spelling, candidate) in candidates {
        if spelling == name {
            exact.push(candidate);
        } else if same_ignoring_case(spelling, name) {
            folded.push(candidate);
        }
    }
    if exact.is_empty() { folded } else { exact }
}

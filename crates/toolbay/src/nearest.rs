//! "Did you mean" messages for an unknown name.

/// Says that there is no such thing, and which `most` of the known names come nearest. It gives those too.
pub fn nearest<'a>(
    thing: &str,
    name: &str,
    known: impl Iterator<Item = &'a str>,
    most: usize,
) -> (String, Vec<&'a str>) {
    let name = &name[..name.floor_char_boundary(128)];
    let wanted = name.to_lowercase();
    let mut ranked: Vec<_> = known.map(|known| (likeness(&wanted, &known.to_lowercase()), known)).collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let nearest: Vec<&str> = ranked.iter().take(most).map(|(_, known)| *known).collect();
    let advice = match nearest.as_slice() {
        [] => format!("There are no {thing}s."),
        names => format!("Nearest: {}.", names.join(", ")),
    };
    (format!("There is no {thing} named {name:?}. {advice}"), nearest)
}

/// Catches a misspelling, and also a name with a prefix added or its words in another order.
fn likeness(a: &str, b: &str) -> f64 {
    strsim::normalized_levenshtein(a, b).max(strsim::sorensen_dice(a, b))
}

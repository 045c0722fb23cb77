//! Hides secrets that a guest shows by accident, since what it prints or fails with ends up in logs and before the
//! model.

/// Masking shorter values would garble ordinary text.
const SHORTEST_MASKED: usize = 6;

/// The end of a text at which a cap may have cut a secret in two.
#[derive(Clone, Copy)]
pub(super) enum Cut {
    Neither,
    Start,
    End,
}

/// Output is shown line by line, and so are secrets masked. All are found before any is replaced, as one may hold
/// or overlap another.
pub(super) fn mask<'a>(text: &str, cut: Cut, secrets: impl Iterator<Item = &'a str>) -> String {
    let mut spans = Vec::new();
    for line in secrets.flat_map(str::lines).map(str::trim).filter(|line| line.len() >= SHORTEST_MASKED) {
        spans.extend(text.match_indices(line).map(|(at, _)| (at, at + line.len())));
        let mut halves = (1..line.len()).filter_map(|at| line.split_at_checked(at));
        spans.extend(match cut {
            Cut::Neither => None,
            Cut::Start => halves.find(|(_, tail)| text.starts_with(tail)).map(|(_, tail)| (0, tail.len())),
            Cut::End => {
                halves.rfind(|(head, _)| text.ends_with(head)).map(|(head, _)| (text.len() - head.len(), text.len()))
            }
        });
    }
    spans.sort_unstable();
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for (start, end) in spans {
        if start >= done {
            masked.extend([&text[done..start], "[secret]"]);
        }
        done = done.max(end);
    }
    masked + &text[done..]
}

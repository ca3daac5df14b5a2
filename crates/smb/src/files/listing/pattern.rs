//! Windows's wildcards (MS-FSA 2.1.4.4).

const DOS_STAR: char = '<';
const DOS_QUESTION_MARK: char = '>';
const DOS_DOT: char = '"';

pub(super) enum Pattern {
    All,
    /// No wildcard: at most one entry, which a look-up finds.
    Name(String),
    Wild(Wildcards),
}

pub(super) struct Wildcards {
    symbols: Vec<char>,
    ignores_case: bool,
}

impl Pattern {
    pub(super) fn new(text: String, ignores_case: bool) -> Self {
        if matches!(text.as_str(), "" | "*" | "*.*") {
            Self::All
        } else if text.contains(['*', '?', DOS_STAR, DOS_QUESTION_MARK, DOS_DOT]) {
            let symbols = text.chars().map(|c| folded(c, ignores_case)).collect();
            Self::Wild(Wildcards { symbols, ignores_case })
        } else {
            Self::Name(text)
        }
    }

    pub(super) fn matches(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::Name(only) => only == name,
            Self::Wild(wildcards) => wildcards.matches(name),
        }
    }
}

impl Wildcards {
    /// Follows every way through the pattern at once, so no pattern takes more than its length
    /// times the name's.
    fn matches(&self, name: &str) -> bool {
        let final_dot = name.rfind('.');
        let mut reached = vec![false; self.symbols.len() + 1];
        reached[0] = true;
        for (at, c) in name.char_indices() {
            self.skip_empty(&mut reached, Some(c));
            let c = folded(c, self.ignores_case);
            reached[self.symbols.len()] = false;
            for (place, symbol) in self.symbols.iter().enumerate().rev() {
                let (stays, advances) = match *symbol {
                    '*' => (true, false),
                    DOS_STAR => (Some(at) != final_dot, Some(at) == final_dot),
                    '?' => (false, true),
                    DOS_QUESTION_MARK => (false, c != '.'),
                    DOS_DOT => (false, c == '.'),
                    literal => (false, literal == c),
                };
                reached[place + 1] |= reached[place] && advances;
                reached[place] &= stays;
            }
        }
        self.skip_empty(&mut reached, None);
        reached[self.symbols.len()]
    }

    /// Passes the symbols that may match nothing in front of `next`.
    fn skip_empty(&self, reached: &mut [bool], next: Option<char>) {
        for (place, symbol) in self.symbols.iter().enumerate() {
            reached[place + 1] |= reached[place]
                && match *symbol {
                    '*' | DOS_STAR => true,
                    DOS_QUESTION_MARK => matches!(next, None | Some('.')),
                    DOS_DOT => next.is_none(),
                    _ => false,
                };
        }
    }
}

fn folded(c: char, ignores_case: bool) -> char {
    if ignores_case { crate::spelling::capital(c) } else { c }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matching(pattern: &str) -> Vec<&'static str> {
        let pattern = Pattern::new(pattern.into(), true);
        let names = ["a", "ab", "a.txt", "ab.TXT", "a.b.txt", "Émile.c"];
        names.into_iter().filter(|name| pattern.matches(name)).collect()
    }

    #[test]
    fn wildcards_match_as_on_windows() {
        assert_eq!(matching("*.*").len(), 6);
        assert_eq!(matching("*.txt"), ["a.txt", "ab.TXT", "a.b.txt"]);
        assert_eq!(matching("a?"), ["ab"]);
        assert_eq!(matching("é*"), ["Émile.c"]);
        assert_eq!(matching("<"), ["a", "ab"]);
        assert_eq!(matching("<.txt"), ["a.txt", "ab.TXT", "a.b.txt"]);
        assert_eq!(matching("a>>.txt"), ["a.txt", "ab.TXT"]);
        assert_eq!(matching("a\"*"), ["a", "a.txt", "a.b.txt"]);
    }

    #[test]
    fn case_counts_where_the_share_keeps_it() {
        assert!(!Pattern::new("*.txt".into(), false).matches("a.TXT"));
    }

    #[test]
    fn many_stars_do_not_backtrack() {
        assert!(!Pattern::new("*a".repeat(120) + "b", true).matches(&"a".repeat(255)));
    }
}

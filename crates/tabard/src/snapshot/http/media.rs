//! What a browser is told that a file is.

const TEXT: &str = "text/plain; charset=utf-8";
const UNKNOWN: &str = "application/octet-stream";

/// Pages, styles and XML name their own encoding, which a charset here would overrule.
const TYPES: &[(&str, &[&str])] = &[
    ("text/html", &["html", "htm"]),
    ("text/css", &["css"]),
    ("text/javascript", &["js", "mjs"]),
    ("text/csv; charset=utf-8", &["csv"]),
    ("text/vtt", &["vtt"]),
    (TEXT, &["txt", "md", "rst", "log", "asc", "diff", "patch", "toml", "yaml", "yml", "ini"]),
    (TEXT, &["c", "h", "cc", "cpp", "hpp", "rs", "go", "py", "sh", "conf"]),
    ("application/json", &["json", "map"]),
    ("application/manifest+json", &["webmanifest"]),
    ("application/xml", &["xml", "xsl"]),
    ("application/xhtml+xml", &["xhtml"]),
    ("application/atom+xml", &["atom"]),
    ("application/rss+xml", &["rss"]),
    ("application/pdf", &["pdf"]),
    ("application/wasm", &["wasm"]),
    ("application/gzip", &["gz", "tgz"]),
    ("application/x-tar", &["tar"]),
    ("application/x-xz", &["xz"]),
    ("application/zip", &["zip"]),
    ("application/zstd", &["zst"]),
    ("image/avif", &["avif"]),
    ("image/gif", &["gif"]),
    ("image/jpeg", &["jpg", "jpeg"]),
    ("image/png", &["png"]),
    ("image/svg+xml", &["svg"]),
    ("image/vnd.microsoft.icon", &["ico"]),
    ("image/webp", &["webp"]),
    ("font/otf", &["otf"]),
    ("font/ttf", &["ttf"]),
    ("font/woff", &["woff"]),
    ("font/woff2", &["woff2"]),
    ("audio/flac", &["flac"]),
    ("audio/mp4", &["m4a"]),
    ("audio/mpeg", &["mp3"]),
    ("audio/ogg", &["ogg", "opus"]),
    ("audio/wav", &["wav"]),
    ("video/mp4", &["mp4"]),
    ("video/webm", &["webm"]),
];

/// Files that are text by custom.
const TEXT_NAMES: [&str; 6] = ["readme", "license", "copying", "news", "changelog", "sha256sums"];

pub(super) fn media_type(name: &[u8]) -> &'static str {
    let has = |words: &[&str], word: &[u8]| {
        words.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
    };
    let Some(dot) = name.iter().rposition(|&byte| byte == b'.') else {
        return if has(&TEXT_NAMES, name) { TEXT } else { UNKNOWN };
    };
    TYPES.iter().find(|(_, endings)| has(endings, &name[dot + 1..])).map_or(UNKNOWN, |row| row.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_ending_decides_in_any_case() {
        let names = ["a.HTML", "a.html.gz", "html", "a.", "README"];
        let types = ["text/html", "application/gzip", UNKNOWN, UNKNOWN, TEXT];
        assert_eq!(names.map(|name| media_type(name.as_bytes())), types);
    }
}

//! Keys and revocations travel by mail and through editors.

use zeroize::Zeroizing;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The text as it was first written: with no byte-order mark, carriage return or blanks around it,
/// and with one newline at its end.
pub(crate) fn restore(text: &[u8]) -> Zeroizing<Vec<u8>> {
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text).trim_ascii();
    // A buffer that grew would leave copies behind.
    let mut restored = Zeroizing::new(Vec::with_capacity(text.len() + 1));
    restored.extend(text.iter().filter(|&&byte| byte != b'\r').chain(b"\n"));
    restored
}

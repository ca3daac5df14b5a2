//! XDR (RFC 4506).

pub trait Encode {
    fn encode(&self, out: &mut Vec<u8>);
}

/// The items one after another, as in a structure.
pub fn encode(items: &[&dyn Encode]) -> Vec<u8> {
    let mut out = Vec::new();
    items.iter().for_each(|item| item.encode(&mut out));
    out
}

/// Bytes that go out as they are, with no length and no padding.
pub struct Raw<T>(pub T);

impl<T: AsRef<[u8]>> Encode for Raw<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.0.as_ref());
    }
}

impl Encode for u32 {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.to_be_bytes());
    }
}

impl Encode for u64 {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend(self.to_be_bytes());
    }
}

/// A string or variable-length opaque data.
impl Encode for [u8] {
    fn encode(&self, out: &mut Vec<u8>) {
        length(self).encode(out);
        out.extend(self);
        out.extend(&[0; 3][..self.len().next_multiple_of(4) - self.len()]);
    }
}

impl Encode for [u32] {
    fn encode(&self, out: &mut Vec<u8>) {
        length(self).encode(out);
        self.iter().for_each(|item| item.encode(out));
    }
}

impl<T: Encode> Encode for Option<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        u32::from(self.is_some()).encode(out);
        self.iter().for_each(|item| item.encode(out));
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    fn encode(&self, out: &mut Vec<u8>) {
        (**self).encode(out);
    }
}

pub fn length<T>(items: &[T]) -> u32 {
    items.len().try_into().expect("a length that fits 32 bits")
}

/// Reads a reply from the front.
#[derive(Clone, Debug)]
pub struct Reader {
    bytes: Vec<u8>,
    position: usize,
}

impl Reader {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, position: 0 }
    }

    pub fn u32(&mut self) -> u32 {
        u32::from_be_bytes(self.take(4).try_into().expect("four bytes"))
    }

    pub fn u64(&mut self) -> u64 {
        u64::from(self.u32()) << 32 | u64::from(self.u32())
    }

    pub fn bool(&mut self) -> bool {
        let word = self.u32();
        assert!(word <= 1, "{word} is no boolean");
        word == 1
    }

    pub fn opaque(&mut self) -> Vec<u8> {
        let length = self.u32() as usize;
        let (data, padding) = self.take(length.next_multiple_of(4)).split_at(length);
        assert!(padding.iter().all(|byte| *byte == 0), "padding that is not zero");
        data.to_vec()
    }

    /// Bytes that are not UTF-8 become U+FFFD.
    pub fn string(&mut self) -> String {
        String::from_utf8_lossy(&self.opaque()).into_owned()
    }

    pub fn option<T>(&mut self, item: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.bool().then(|| item(self))
    }

    /// A linked list, in which each item follows a `true`.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> T) -> Vec<T> {
        std::iter::from_fn(|| self.option(&mut item)).collect()
    }

    /// The same bytes, from their start.
    pub fn rewound(&self) -> Self {
        Self::new(self.bytes.clone())
    }

    pub fn remaining(&self) -> usize {
        self.bytes.len() - self.position
    }

    /// Reads all that remains.
    pub fn finish<T>(mut self, rest: impl FnOnce(&mut Self) -> T) -> T {
        let value = rest(&mut self);
        assert_eq!(self.remaining(), 0, "bytes left over in a reply");
        value
    }

    fn take(&mut self, count: usize) -> &[u8] {
        assert!(count <= self.remaining(), "a reply that ends early");
        self.position += count;
        &self.bytes[self.position - count..self.position]
    }
}

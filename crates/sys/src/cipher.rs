//! What AWS-LC has and its Rust wrapper lacks: GCM with 16-byte nonces, and scrypt.

use std::ptr::NonNull;

use aws_lc_sys as lc;

/// The library refused: what was to be opened is not authentic, or a parameter is out of range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused;

/// AES-256-GCM. The library wipes the key when this is dropped.
pub struct Gcm(NonNull<lc::EVP_AEAD_CTX>);

// SAFETY: the context belongs to no thread.
unsafe impl Send for Gcm {}
// SAFETY: aead.h allows sealing and opening with one context from many threads at once.
unsafe impl Sync for Gcm {}

impl Gcm {
    pub const TAG_LEN: usize = 16;

    pub fn new(key: &[u8; 32]) -> Result<Self, Refused> {
        // SAFETY: the library may be initialised repeatedly, and copies the key, whose length it
        // is told.
        let context = unsafe {
            lc::CRYPTO_library_init();
            lc::EVP_AEAD_CTX_new(lc::EVP_aead_aes_256_gcm(), key.as_ptr(), key.len(), Self::TAG_LEN)
        };
        NonNull::new(context).map(Self).ok_or(Refused)
    }

    /// Appends the ciphertext and its tag to `out`.
    pub fn seal(
        &self,
        nonce: &[u8; 16],
        associated: &[u8],
        plain: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Refused> {
        self.append(true, nonce, associated, plain, out)
    }

    /// Appends the plaintext to `out`, or nothing if the tag that ends `sealed` is wrong.
    pub fn open(
        &self,
        nonce: &[u8; 16],
        associated: &[u8],
        sealed: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Refused> {
        self.append(false, nonce, associated, sealed, out)
    }

    fn append(
        &self,
        seals: bool,
        nonce: &[u8; 16],
        associated: &[u8],
        input: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Refused> {
        let transform = if seals { lc::EVP_AEAD_CTX_seal } else { lc::EVP_AEAD_CTX_open };
        let room = match seals {
            true => input.len() + Self::TAG_LEN,
            false => input.len().checked_sub(Self::TAG_LEN).ok_or(Refused)?,
        };
        out.reserve(room);
        let mut len = 0;
        // SAFETY: each pointer comes with its length. The output has `room` spare bytes, and
        // cannot overlap the inputs, which are borrowed.
        let done = unsafe {
            transform(
                self.0.as_ptr(),
                out.spare_capacity_mut().as_mut_ptr().cast(),
                &raw mut len,
                room,
                nonce.as_ptr(),
                nonce.len(),
                input.as_ptr(),
                input.len(),
                associated.as_ptr(),
                associated.len(),
            )
        };
        if done != 1 {
            return Err(Refused);
        }
        // SAFETY: the library has written `len` bytes, which is at most `room`.
        unsafe { out.set_len(out.len() + len) };
        Ok(())
    }
}

impl Drop for Gcm {
    fn drop(&mut self) {
        // SAFETY: it came from `EVP_AEAD_CTX_new`, and is not used again.
        unsafe { lc::EVP_AEAD_CTX_free(self.0.as_ptr()) }
    }
}

/// RFC 7914. It takes `128 * n * r` bytes of memory, which the caller must bound.
pub fn scrypt(
    passphrase: &[u8],
    salt: &[u8],
    (n, r, p): (u64, u64, u64),
    key: &mut [u8],
) -> Result<(), Refused> {
    // SAFETY: each pointer comes with its length.
    let done = unsafe {
        lc::EVP_PBE_scrypt(
            passphrase.as_ptr().cast(),
            passphrase.len(),
            salt.as_ptr(),
            salt.len(),
            n,
            r,
            p,
            usize::MAX,
            key.as_mut_ptr(),
            key.len(),
        )
    };
    if done == 1 { Ok(()) } else { Err(Refused) }
}

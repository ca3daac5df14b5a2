//! Settings of the C library's allocator.

/// Has all threads share two heaps. glibc would give them up to eight for each processor, and a
/// cache that many threads fill leaves each of those as large as it has ever been.
pub fn share_between_threads() {
    #[cfg(target_env = "gnu")]
    // SAFETY: mallopt takes no pointers, and locks what it changes.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}

/// Gives each allocation of `len` bytes or more a mapping of its own, where it costs only the pages
/// that are touched. glibc stops doing so once it has freed one, and its heaps then keep them all.
pub fn map_singly_from(len: usize) {
    #[cfg(target_env = "gnu")]
    if let Ok(len) = libc::c_int::try_from(len) {
        // SAFETY: mallopt takes no pointers, and locks what it changes.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, len);
            // As glibc would have chosen, so that the heaps do not shrink and grow with each call.
            libc::mallopt(libc::M_TRIM_THRESHOLD, len.saturating_mul(2));
        }
    }
}

//! Clusters on real CephFS and GlusterFS.

#![cfg(test)]

mod back_ends;
mod nodes;
mod serving;

const TABARD: &str = env!("CARGO_BIN_EXE_tabard");

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in\n{text}");
}

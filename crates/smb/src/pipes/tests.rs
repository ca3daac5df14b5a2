use proptest::prelude::*;

use super::rpc::{Association, NDR, SRVSVC};
use super::srvsvc::View;
use crate::status::Status;

struct Shares(usize);

impl View for Shares {
    fn server_name(&self) -> &str {
        "files"
    }

    fn share_names(&self) -> Vec<String> {
        (0..self.0).map(|number| format!("share{number}")).collect()
    }
}

fn fragment(kind: u8, flags: u8, body: &[u8]) -> Vec<u8> {
    let len = u16::try_from(16 + body.len()).unwrap().to_le_bytes();
    [&[5, 0, kind, flags, 0x10, 0, 0, 0][..], &len, &[0, 0, 7, 0, 0, 0], body].concat()
}

fn request(flags: u8, operation: u8, words: &[u32]) -> Vec<u8> {
    let arguments: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
    fragment(0, flags, &[&[0, 0, 0, 0, 0, 0, operation, 0], &arguments[..]].concat())
}

fn bound() -> Association {
    let mut pipe = Association::default();
    let offer = [&[0, 8, 0, 8, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0][..], &SRVSVC, &NDR].concat();
    fragment(11, 3, &offer).chunks(5).for_each(|piece| pipe.write(&Shares(0), piece).unwrap());
    let ((head, has_more), (rest, _)) = (pipe.read(16).unwrap(), pipe.read(999).unwrap());
    assert!(head[2] == 12 && has_more && rest.ends_with(&NDR));
    pipe
}

/// The last words of the reply, whose fragments must be of the size that was asked for.
fn last_words<const N: usize>(pipe: &mut Association) -> [u32; N] {
    let mut results = Vec::new();
    while let Ok((fragment, _)) = pipe.read(usize::MAX) {
        assert!(fragment.len() <= 2048 && (fragment[3] & 1 == 1) == results.is_empty());
        results.extend(fragment[24..].as_chunks().0.iter().copied().map(u32::from_le_bytes));
    }
    *results.last_chunk().unwrap()
}

#[test]
fn a_long_list_comes_in_fragments_and_pages() {
    let (mut pipe, shares) = (bound(), Shares(1500));
    pipe.write(&shares, &request(1, 15, &[0, 1, 1, 1])).unwrap();
    pipe.write(&shares, &request(2, 15, &[0, 0, u32::MAX, 1, 0])).unwrap();
    assert_eq!(pipe.write(&shares, &[5]), Err(Status::PIPE_BUSY));
    let [total, _, resume, outcome] = last_words(&mut pipe);
    assert_eq!((total, resume, outcome), (1501, 1000, 234));
    pipe.write(&shares, &request(3, 15, &[0, 1, 1, 1, 0, 0, u32::MAX, 1, resume])).unwrap();
    let [total, _, resume, outcome] = last_words(&mut pipe);
    assert_eq!((total, resume, outcome), (501, 0, 0));
}

#[test]
fn bad_calls_get_faults_and_endless_ones_are_cut_off() {
    for (mut pipe, operation, fault) in [
        (Association::default(), 15, 0x1C01_0003),
        (bound(), 99, 0x1C01_0002),
        (bound(), 15, 0x6F7),
    ] {
        pipe.write(&Shares(1), &request(3, operation, &[1, 9, 0, u32::MAX])).unwrap();
        assert_eq!(last_words(&mut pipe), [fault, 0]);
    }
    let (mut pipe, piece) = (bound(), request(0, 15, &[0; 256]));
    assert!((0..5).any(|_| pipe.write(&Shares(1), &piece).is_err()));
}

proptest! {
    #[test]
    fn any_call_is_answered(operation in 15..22_u8, words in prop::collection::vec(0..3_u32, 0..14)) {
        let mut pipe = bound();
        pipe.write(&Shares(2), &request(3, operation, &words)).unwrap();
        prop_assert!(matches!(pipe.read(usize::MAX).unwrap().0[2], 2 | 3));
    }
}

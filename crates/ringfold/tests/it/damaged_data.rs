//! Data files after random damage: no panic, and never more numbers than the file has bytes.

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};
use ringfold::data::{Samples, read_materials, read_samples_for};

use crate::binary_data::npy;

/// Pieces that mean something to one reader or another.
const PIECES: [&str; 22] = [
    ",",
    ";",
    "\"",
    "\n",
    "\r",
    " ",
    "\t",
    "#",
    "sep=",
    "\u{feff}",
    "é",
    "-",
    "e999",
    "0,1,2",
    "\"\"",
    "(",
    "[",
    "'>c16'",
    "'|b1'",
    "4000000000",
    "18446744073709551615",
    "0",
];

/// `original` with a few bits flipped, spans cut out and pieces put in.
fn mutated(original: &[u8], random: &mut ChaCha8Rng) -> Vec<u8> {
    let mut below = |bound: usize| random.next_u32() as usize % bound;
    let mut bytes = original.to_vec();
    for _ in 0..=below(4) {
        let at = below(bytes.len() + 1);
        let end = bytes.len().min(at + below(6));
        match below(8) {
            0 => bytes.truncate(at),
            1 | 2 if at < bytes.len() => bytes[at] ^= 1 << below(8),
            3 => drop(bytes.drain(at..end)),
            _ => drop(bytes.splice(at..end, PIECES[below(PIECES.len())].bytes())),
        }
    }
    bytes
}

#[test]
fn damaged_files_are_read_or_refused() {
    let header = br#"{"w":{"dtype":"F32","shape":[2,1],"data_offsets":[0,8]}}"#;
    let originals = [
        ("x.csv", b"Title\n,a,b\n0,1.5,2\n1,\"3\",4e1\n2,5,6\n".to_vec()),
        ("x.csv", b"sep=;\nx;y\n1.234,5;2\n3,5;4\n".to_vec()),
        ("x.csv", b"x\n1,5\n2\n".to_vec()),
        ("x.npy", npy("(2, 2)", &[0x3f; 32])),
        ("x.json", br#"{"inputs": {"x": [[1, 2], [3, 4]]}, "materials": {"w": 1}}"#.to_vec()),
        ("x.safetensors", [&(header.len() as u64).to_le_bytes()[..], header, &[0x3f; 8]].concat()),
    ];
    let (folder, mut random) = (tempfile::tempdir().unwrap(), ChaCha8Rng::seed_from_u64(7));
    for (name, original) in originals {
        let (path, mut accepted) = (folder.path().join(name), 0);
        for round in 0..1500 {
            let bytes = mutated(&original, &mut random);
            std::fs::write(&path, &bytes).unwrap();
            let tensors = match name {
                "x.safetensors" => read_materials(&path)
                    .map(|all| all.values().filter_map(|cell| cell.get().tensor().ok()).collect()),
                _ => read_samples_for(&path, [None, Some(1), Some(2)][round % 3]).map(|read| {
                    match read.samples {
                        Samples::Rows(rows) => {
                            rows.into_iter().map(|row| row.1).collect::<Vec<_>>()
                        }
                        Samples::Call(call) => call.into_iter().map(|named| named.1).collect(),
                        other => panic!("unknown samples {other:?}"),
                    }
                }),
            };
            match tensors {
                Ok(tensors) => {
                    accepted += 1;
                    assert!(tensors.iter().flatten().count() <= bytes.len());
                    assert!(tensors.iter().flatten().all(|value| value.is_finite()));
                }
                Err(error) => assert!(error.to_string().contains(name), "{error}"),
            }
        }
        assert!((1..1500).contains(&accepted), "{name}: {accepted}");
    }
}

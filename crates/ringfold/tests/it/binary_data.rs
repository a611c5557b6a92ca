//! Samples and materials in `.npy`, `.npz` and `.safetensors` files. NumPy writes the valid ones.

use std::process::Command;

use ringfold::data::{Samples, read_materials, read_samples};
use ringfold_ir::Bindings;

use crate::text_data::with_file;

const WRITER: &str = r#"
import numpy as np
from safetensors.numpy import save_file

ramp = np.arange(24).reshape(2, 3, 4)
arrays = {}
for code in "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split():
    values = ramp if code[0] == "u" else ramp - 12
    arrays[code] = values.astype(code)
for code in [*arrays, "c8", "c16"]:
    values = ramp if code[0] == "u" else ramp - 12
    for end, mark in ("little", "<"), ("big", ">"):
        for order in "CF":
            np.save(f"{code}-{end}-{order}.npy", values.astype(mark + code, order=order))
np.savez("plain.npz", **arrays)
np.savez_compressed("packed.npz", **arrays)
save_file(arrays, "all.safetensors")

holed = np.ones((2, 3), order="F")
holed[1, 0] = np.nan
np.savez("holed.npz", **{"layer/w": holed})
save_file({"layer/w": np.ascontiguousarray(holed)}, "holed.safetensors")
np.save("complex.npy", np.array([[1, 2], [3, 4 + 0.5j]]))
np.save("flags.npy", np.array([[True, False]]))
np.save("objects.npy", np.array([{}, 1], object))
np.save("records.npy", np.zeros(2, [("a", "f8")]))
"#;

/// What the writer stores for the NumPy type `code`.
fn ramp(code: &str) -> Vec<f64> {
    let start = if code.starts_with('u') { 0 } else { -12 };
    (start..start + 24).map(f64::from).collect()
}

fn values(materials: &Bindings, symbol: &str) -> Vec<f64> {
    materials[symbol].get().tensor().unwrap().as_slice().unwrap().to_vec()
}

#[test]
#[ignore = "needs RINGFOLD_PYTHON"]
fn what_numpy_writes_is_read_as_numpy_holds_it_needs_python() {
    let python = std::env::var_os("RINGFOLD_PYTHON").expect("RINGFOLD_PYTHON");
    let folder = tempfile::tempdir().unwrap();
    let status = Command::new(python).args(["-c", WRITER]).current_dir(&folder).status();
    assert!(status.unwrap().success());
    let path = |name: &str| folder.path().join(name);
    let files = ["plain.npz", "packed.npz", "all.safetensors"];
    let files = files.map(|name| read_materials(path(name)).unwrap());

    for code in "i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split(' ') {
        for layout in ["little-C", "little-F", "big-C", "big-F"] {
            let Samples::Rows(rows) = read_samples(path(&format!("{code}-{layout}.npy"))).unwrap()
            else {
                panic!("an .npy file holds rows")
            };
            assert!(rows.iter().all(|(_, row)| row.shape() == [3, 4]));
            assert!(rows[1].0.to_string().ends_with(".npy (sample 1)"));
            let all: Vec<_> = rows.iter().map(|(_, row)| row.as_slice().unwrap()).collect();
            assert_eq!(all.concat(), ramp(code), "{code} {layout}");
        }
        for materials in files.iter().filter(|_| !code.starts_with('c')) {
            assert_eq!(values(materials, code), ramp(code), "{code}");
        }
    }
    for name in ["holed.npz", "holed.safetensors"] {
        let binding = &read_materials(path(name)).unwrap()["layer/w"];
        let error = ringfold_ir::LazyMaterial::resolve(binding.get()).unwrap_err();
        assert_eq!(error.message(), "\"layer/w\" has NaN at index [1, 0]");
    }
    let complex = read_samples(path("complex.npy")).unwrap_err();
    assert_eq!(complex.message(), "the array has the imaginary part 0.5 at index [1, 1]");
    assert_eq!(flat(read_samples(path("flags.npy")).unwrap()), [1.0, 0.0]);
    for name in ["objects.npy", "records.npy"] {
        let error = read_samples(path(name)).unwrap_err();
        assert!(error.message().ends_with("elements, which cannot be read"), "{error}");
    }
    for name in ["packed.npz", "all.safetensors"] {
        let bytes = std::fs::read(path(name)).unwrap();
        let error = with_file(name, &bytes[..bytes.len() - 30], read_materials).unwrap_err();
        assert!(error.message().starts_with("this is not a whole"), "{error}");
    }
}

fn flat(samples: Samples) -> Vec<f64> {
    let Samples::Rows(rows) = samples else { panic!("an .npy file holds rows") };
    rows.into_iter().flat_map(|(_, row)| row).collect()
}

#[test]
fn long_doubles_are_read_in_both_layouts_or_refused() {
    let read = |elements: &[u128]| {
        let data: Vec<_> = elements.iter().flat_map(|bits| bits.to_le_bytes()).collect();
        let file = npy_of("<f16", &format!("({},)", elements.len()), &data);
        with_file("x.npy", file, read_samples).map(flat)
    };
    // x86 leaves the six bytes of padding as they happen to be.
    let x86 = [0x7f12_3456_789a_3fff_c000_0000_0000_0000, 0xbffb_cccc_cccc_cccc_cccd, 0];
    assert_eq!(read(&x86).unwrap(), [1.5, -0.1, 0.0]);
    let ieee = [0x3fff_8000 << 96, 0xbffb_9999_9999_9999_9999_9999_9999_999a, 0];
    assert_eq!(read(&ieee).unwrap(), [1.5, -0.1, 0.0]);
    // This is 1.5, or a zero with padding.
    assert!(read(&ieee[..1]).unwrap_err().message().contains("whose kind cannot be told"));
}

pub fn npy(shape: &str, data: &[u8]) -> Vec<u8> {
    npy_of("<f8", shape, data)
}

fn npy_of(element: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header = format!("{{'descr': '{element}', 'fortran_order': False, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

#[test]
fn no_length_in_an_npy_file_is_believed() {
    let faults = [
        (npy("(2, 2)", &[0; 24]), "has 24 bytes of data, which is not its shape [2, 2] times 8"),
        (npy("(1000000000000, 64)", &[0; 8]), "has 8 bytes of data"),
        (npy("(4294967296, 4294967296)", &[]), "its shape is far larger than the file"),
        (npy("(1000000000000, 0)", &[]), "holds no samples"),
        (npy("()", &[0; 8]), "holds no samples"),
        (npy(&"(".repeat(200), &[]), "cannot be read"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{}".to_vec(), "it ends inside its header"),
        (npy("(1L,)", &[0; 8]), "is not in the .npy format"),
        (b"1,2,3\n".to_vec(), "is not in the .npy format"),
    ];
    for (bytes, expected) in faults {
        let error = with_file("x.npy", bytes, read_samples).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn limits_are_checked_on_the_header() {
    let header = br#"{"w":{"dtype":"U8","shape":[268435457],"data_offsets":[0,268435457]}}"#;
    let weights = [&(header.len() as u64).to_le_bytes()[..], header].concat();
    for (name, start, size, limit) in [
        ("x.npy", npy_of("|u1", "(10000001,)", &[]), 10_000_001, "10000000 samples"),
        ("x.npy", npy_of("|u1", "(1, 268435457)", &[]), 268_435_457, "268435456 numbers"),
        ("m.safetensors", weights, 268_435_457, "268435456 numbers"),
    ] {
        let read = |path: std::path::PathBuf| {
            let file = std::fs::File::options().write(true).open(&path).unwrap();
            file.set_len(start.len() as u64 + size).unwrap();
            let mut outcome = Ok(());
            let memory = allocation_counter::measure(|| match name {
                "x.npy" => outcome = read_samples(&path).map(drop),
                _ => outcome = read_materials(&path).map(drop),
            });
            assert!(memory.bytes_max < 20 << 20, "{name} took {} bytes", memory.bytes_max);
            outcome
        };
        assert!(with_file(name, &start, read).unwrap_err().message().ends_with(limit));
    }
}

#[test]
fn brain_floats_are_the_top_halves_of_floats() {
    let header = br#"{"w":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}"#;
    let [a, b] = [1.5f32, -256.0].map(f32::to_le_bytes);
    let file = [&(header.len() as u64).to_le_bytes()[..], header, &a[2..], &b[2..]].concat();
    let materials = with_file("m.safetensors", file, read_materials).unwrap();
    assert_eq!(values(&materials, "w"), [1.5, -256.0]);
}

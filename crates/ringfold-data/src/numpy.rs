//! NumPy's files: `.npy` is one array, and `.npz` is a zip archive of them. Pickled objects are never loaded.

use std::collections::BTreeMap;
use std::io::Read;

use ndarray::Axis;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use ringfold_ir::{Location, Result, Tensor};
use zip::ZipArchive;

use super::elements::{Number, RawArray, decode, finite, unreadable_type};
use super::{MAX_BYTES, MAX_ELEMENTS, MAX_SAMPLES, Source, Weights};
use super::{check_limit, quoted, refusal};

/// The longest header that NumPy itself loads by default.
const MAX_HEADER: usize = 10_000;

/// The array of an `.npy` file, after a `check` of its values, split along its first axis.
pub(super) fn rows(
    source: &Source<'_>,
    check: impl Fn(&str, Tensor) -> Result<Tensor>,
) -> Result<Vec<(Location, Tensor)>> {
    let bytes = source.bytes(|start, size| {
        let (samples, numbers) = stated_counts(start, size).unwrap_or_default();
        check_limit(samples, MAX_SAMPLES, "samples")?;
        check_limit(numbers, MAX_ELEMENTS, "numbers")
    })?;
    let all = check("the array", array("the array", &bytes)?)?;
    let count = match all.shape().first() {
        Some(&count) if !all.is_empty() => count,
        _ => {
            return Err(refusal(format!("an array of shape {:?} holds no samples", all.shape()))
                .note("its first axis must count the samples"));
        }
    };
    let row = |index| {
        let place = source.whole().named(format!("sample {index}"));
        (place, all.clone().index_axis_move(Axis(0), index))
    };
    Ok((0..count).map(row).collect())
}

/// Every array of an `.npz` file, in order of name.
pub(super) fn archive(source: &Source<'_>) -> Result<Weights> {
    let damaged = |cause: &dyn std::error::Error| {
        refusal(format!("this is not a whole .npz file: {cause}"))
            .note("numpy.savez and numpy.savez_compressed write such files")
    };
    let mut zip = ZipArchive::new(source.open()?.0).map_err(|cause| damaged(&cause))?;
    let (mut bytes, mut numbers) = (0u64, 0);
    for index in 0..zip.len() {
        let member = zip.by_index(index).map_err(|cause| damaged(&cause))?;
        let (size, mut start) = (member.size(), Vec::new());
        bytes = bytes.saturating_add(size);
        check_limit(bytes, MAX_BYTES as usize, "unpacked bytes")?;
        let mut header = member.take(2 * MAX_HEADER as u64);
        header.read_to_end(&mut start).map_err(|cause| damaged(&cause))?;
        numbers += stated_counts(&start, size).unwrap_or_default().1;
        check_limit(numbers, MAX_ELEMENTS, "numbers")?;
    }
    let mut tensors = BTreeMap::new();
    for index in 0..zip.len() {
        let member = zip.by_index(index).map_err(|cause| damaged(&cause))?;
        let name = member.name().map_err(|cause| damaged(&cause))?.into_owned();
        let (symbol, size) = (name.strip_suffix(".npy").unwrap_or(&name), member.size());
        // Reading one byte past the stated end makes the archive check its checksum.
        let (subject, mut unpacked) = (quoted(symbol), Vec::new());
        member.take(size + 1).read_to_end(&mut unpacked).map_err(|cause| damaged(&cause))?;
        let tensor = array(&subject, &unpacked).and_then(|all| finite(&subject, all));
        tensors.insert(symbol.to_owned(), tensor);
    }
    Ok(tensors.into_iter().collect())
}

/// The samples and the numbers of an `.npy` file, if its `start` holds a sound header and its `size` has room for them.
fn stated_counts(start: &[u8], size: u64) -> Option<(u64, u64)> {
    let (header, _) = header("", start).ok()?;
    let numbers = header.shape().iter().try_fold(1u64, |all, &length| all.checked_mul(length))?;
    let samples = header.shape().first().copied().unwrap_or(1).min(numbers);
    (numbers <= size).then_some((samples, numbers))
}

/// The header of the array in `bytes`, and its data.
fn header<'a>(subject: &str, bytes: &'a [u8]) -> Result<(NpyHeader, &'a [u8])> {
    let damaged = |cause: &str| refusal(format!("{subject} is not in the .npy format: {cause}"));
    let (text, bytes) = header_text(bytes).map_err(damaged)?;
    // Only records nest brackets, and the header's parser needs exponential time for deep ones.
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
        return Err(unreadable_type(subject, "structured"));
    }
    if lengths_overflow(text) {
        return Err(damaged("its shape is far larger than the file"));
    }
    let header = NpyHeader::from_reader(&usual_header(text)[..]).map_err(|cause| {
        damaged(&cause.to_string()).note("if Python 2 wrote it, load it and save it again")
    })?;
    Ok((header, bytes))
}

fn array(subject: &str, bytes: &[u8]) -> Result<Tensor> {
    let (header, bytes) = header(subject, bytes)?;
    let unreadable = || unreadable_type(subject, &header.dtype().descr());
    let DType::Plain(element) = header.dtype() else { return Err(unreadable()) };
    let number = match element.type_char() {
        TypeChar::Bool => Number::Boolean,
        TypeChar::Uint => Number::Unsigned,
        TypeChar::Int => Number::Signed,
        TypeChar::Float => Number::Float,
        TypeChar::Complex => Number::Complex,
        _ => return Err(unreadable()),
    };
    let lengths = header.shape().iter().map(|&length| length.try_into().unwrap_or(usize::MAX));
    let raw = RawArray {
        number,
        width: element.num_bytes().ok_or_else(unreadable)?,
        big_endian: element.endianness() == Endianness::Big,
        column_major: header.order() == Order::Fortran,
        shape: &lengths.collect::<Vec<_>>(),
        bytes,
    };
    decode(subject, &raw)
}

/// The header's dictionary, and the data. Its length is checked here, since `npyz` allocates whatever the file states.
fn header_text(bytes: &[u8]) -> Result<(&[u8], &[u8]), &'static str> {
    let (length, rest) = match bytes.strip_prefix(b"\x93NUMPY") {
        Some(&[1, 0, a, b, ref rest @ ..]) => (u32::from_le_bytes([a, b, 0, 0]) as usize, rest),
        Some(&[2 | 3, 0, a, b, c, d, ref rest @ ..]) => {
            (u32::from_le_bytes([a, b, c, d]) as usize, rest)
        }
        Some([_, _, _, _, _, _, ..]) => return Err("its version is none of 1.0, 2.0 and 3.0"),
        _ => return Err("it does not start as numpy.save's files do"),
    };
    match rest.split_at_checked(length) {
        None => Err("it ends inside its header"),
        Some(_) if length > MAX_HEADER => Err("its header is longer than NumPy's own limit"),
        Some(parts) => Ok(parts),
    }
}

/// A header with the dictionary `text`, spelled as today's NumPy writes it, which is all that `npyz` reads.
///
/// The format allows any name of a type, such as `=f8`, `f8` or `float64`.
fn usual_header(text: &[u8]) -> Vec<u8> {
    const KINDS: [(&str, char); 4] =
        [("float", 'f'), ("int", 'i'), ("uint", 'u'), ("complex", 'c')];
    let code = |name: &str| {
        let by_name = KINDS.iter().find_map(|(word, kind)| {
            let bits: u8 = name.strip_prefix(word)?.parse().ok().filter(|bits| bits % 8 == 0)?;
            Some(format!("<{kind}{}", bits / 8))
        });
        let bare = name.trim_start_matches('=');
        let is_code = bare.strip_prefix(['b', 'i', 'u', 'f', 'c']).map(str::parse::<u8>);
        let by_code = is_code.and_then(Result::ok).map(|_| format!("<{bare}"));
        by_name.or(by_code).or(["bool", "?"].contains(&name).then(|| "|b1".into()))
    };
    let text = String::from_utf8_lossy(text);
    let parts = text.split(['\'', '"']).enumerate().map(|(index, part)| match index % 2 {
        0 => part.into(),
        _ => code(part).unwrap_or_else(|| part.into()),
    });
    let text = parts.collect::<Vec<_>>().join("'");
    [b"\x93NUMPY\x03\x00", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}

/// Whether the product of the numbers in `header` passes 64 bits. `npyz` multiplies the lengths unchecked.
fn lengths_overflow(header: &[u8]) -> bool {
    let text = String::from_utf8_lossy(header);
    let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
    numbers
        .try_fold(1u64, |product, run| product.checked_mul(run.parse::<u64>().ok()?.max(1)))
        .is_none()
}

//! NumPy's files: `.npy` is one array, and `.npz` is a zip archive of them. Pickled objects are never loaded.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use ndarray::Axis;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};
use ringfold_ir::{Location, Result, Tensor};
use zip::ZipArchive;

use super::elements::{Decoder, Number, RawArray, unreadable_type};
use super::{MAX_BYTES, MAX_SAMPLES, Source, past_limit, quoted, refusal};

/// The longest header that NumPy itself loads by default.
const MAX_HEADER: usize = 10_000;

/// The array of an `.npy` file, split along its first axis.
pub(super) fn rows(
    bytes: &[u8],
    source: &Source<'_>,
    mut decoder: Decoder,
) -> Result<Vec<(Location, Tensor)>> {
    let all = array("the array", bytes, &mut decoder)?;
    let count = match all.shape().first() {
        Some(&count) if !all.is_empty() => count,
        _ => {
            return Err(refusal(format!("an array of shape {:?} holds no samples", all.shape()))
                .note("its first axis must count the samples"));
        }
    };
    if count > MAX_SAMPLES {
        return Err(past_limit(MAX_SAMPLES, "samples"));
    }
    let row = |index| {
        let place = source.whole().named(format!("sample {index}"));
        (place, all.clone().index_axis_move(Axis(0), index))
    };
    Ok((0..count).map(row).collect())
}

/// Every array of an `.npz` file, in order of name.
pub(super) fn archive(bytes: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let damaged = |cause: &dyn std::error::Error| {
        refusal(format!("this is not a whole .npz file: {cause}"))
            .note("numpy.savez and numpy.savez_compressed write such files")
    };
    let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(|cause| damaged(&cause))?;
    let (mut decoder, mut room) = (Decoder::default(), MAX_BYTES);
    let mut tensors = BTreeMap::new();
    for index in 0..zip.len() {
        let member = zip.by_index(index).map_err(|cause| damaged(&cause))?;
        let name = member.name().map_err(|cause| damaged(&cause))?.into_owned();
        let Some(symbol) = name.strip_suffix(".npy") else {
            return Err(refusal(format!("its member {} is not an .npy file", quoted(&name))));
        };
        let size = member.size();
        room = room.checked_sub(size).ok_or_else(|| past_limit(MAX_BYTES, "unpacked bytes"))?;
        // Reading one byte past the stated end makes the archive check its checksum.
        let mut unpacked = Vec::new();
        member.take(size + 1).read_to_end(&mut unpacked).map_err(|cause| damaged(&cause))?;
        tensors.insert(symbol.to_owned(), array(&quoted(symbol), &unpacked, &mut decoder)?);
    }
    Ok(tensors.into_iter().collect())
}

fn array(subject: &str, bytes: &[u8], decoder: &mut Decoder) -> Result<Tensor> {
    let damaged = |cause: &str| refusal(format!("{subject} is not in the .npy format: {cause}"));
    let (text, bytes) = header_text(bytes).map_err(damaged)?;
    // Only records nest brackets, and the header's parser needs exponential time for deep ones.
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 2 {
        return Err(unreadable_type(subject, "structured"));
    }
    if lengths_overflow(text) {
        return Err(damaged("its shape is far larger than the file"));
    }
    let header = NpyHeader::from_reader(&usual_header(text)[..])
        .map_err(|cause| damaged(&cause.to_string()))?;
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
    decoder.decode(subject, &raw)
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
/// Python 2 wrote lengths as `3L`, and the format allows any name of a type, such as `=f8`, `f8` or `float64`.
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
        0 => part.replace('L', " "),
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

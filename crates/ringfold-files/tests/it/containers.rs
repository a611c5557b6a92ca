//! The container and atomic writes, apart from what they hold.

use std::fs;
use std::io::Write;

use ringfold_files::{Kind, Reader, WriteMode, Writer, write_atomically};
use ringfold_ir::{Error, ErrorKind, Result};

fn sample() -> Writer<'static> {
    let mut writer = Writer::new(Kind::Tensor);
    writer.describe(&["a \"quoted\" é"]).unwrap();
    writer.add_bytes("odd", "seven b");
    writer.add_bytes("empty", []);
    writer.add_elements("table", [7u32, u32::MAX, 0]);
    let matrix = ndarray::array![[1.0, 2.0, 3.0], [4.0, 5.0, -0.5]].into_dyn().into_shared();
    writer.add_tensor("transposed", &matrix.reversed_axes());
    writer
}

fn checked(bytes: &[u8]) -> Result<()> {
    Reader::from_bytes(bytes)?.verify()
}

#[test]
fn a_container_is_aligned_safetensors_of_the_announced_size() -> Result<()> {
    let bytes = sample().into_bytes()?;
    assert_eq!(bytes.len() as u64, sample().size()?);
    let foreign = safetensors::SafeTensors::deserialize(&bytes).unwrap();
    for (name, view) in foreign.tensors() {
        let offset = view.data().as_ptr() as usize - bytes.as_ptr() as usize;
        assert_eq!(offset % (view.dtype().bitsize() / 8), 0, "{name}");
    }
    assert_eq!(foreign.tensor("transposed").unwrap().data()[8..16], 4f64.to_le_bytes());

    let reader = Reader::from_bytes(&bytes)?;
    assert_eq!((reader.kind(), reader.digest()), (Kind::Tensor, sample().digest()?));
    assert_eq!(reader.description::<[String; 1]>()?, ["a \"quoted\" é"]);
    assert_eq!((reader.text("odd")?, reader.bytes("empty")?), ("seven b".into(), vec![]));
    assert_eq!(reader.elements::<u32>("table")?, [7, u32::MAX, 0]);
    assert_eq!(reader.tensor("transposed")?[[2, 1]], -0.5);
    assert!(reader.tensor("table").unwrap_err().message().contains("holds U32, not F64"));
    Ok(())
}

#[test]
fn every_flipped_bit_and_every_other_length_is_refused() -> Result<()> {
    let mut bytes = sample().into_bytes()?;
    for bit in 0..8 * bytes.len() {
        bytes[bit / 8] ^= 1 << (bit % 8);
        assert_eq!(checked(&bytes).map_err(|fault| fault.kind()), Err(ErrorKind::Input), "{bit}");
        bytes[bit / 8] ^= 1 << (bit % 8);
    }
    for length in 0..bytes.len() {
        assert!(checked(&bytes[..length]).unwrap_err().message().contains("cut short"), "{length}");
    }
    checked(&bytes)?;
    bytes.push(0);
    assert!(checked(&bytes).unwrap_err().message().contains("too long"));
    Ok(())
}

#[test]
fn a_tensor_is_checked_alone() -> Result<()> {
    let mut bytes = sample().into_bytes()?;
    let odd = bytes.windows(7).position(|window| window == b"seven b").unwrap();
    bytes[odd] ^= 1;
    let reader = Reader::from_bytes(&bytes)?;
    assert_eq!(reader.elements::<u32>("table")?[0], 7);
    assert!(reader.bytes("odd").unwrap_err().message().contains("\"odd\" does not match"));
    Ok(())
}

#[test]
fn a_writer_refuses_a_name_twice_and_a_wrong_size() {
    for name in ["odd", "checksums", "__metadata__"] {
        let mut writer = sample();
        writer.add_bytes(name, "x");
        assert!(writer.into_bytes().unwrap_err().message().contains("two tensors"));
    }
    let mut writer = sample();
    writer.add_with::<u8>("short", &[2], |sink| sink(&[1]));
    assert!(writer.into_bytes().unwrap_err().message().contains("1 bytes, not 2"));
}

fn put(text: &'static str) -> impl FnOnce(&mut dyn Write) -> Result<()> {
    move |out| out.write_all(text.as_bytes()).map_err(|cause| Error::wrap(ErrorKind::Io, cause))
}

#[test]
fn a_failed_write_leaves_the_old_content_and_nothing_else() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    write_atomically(&path, WriteMode::default(), put("old"))?;
    let failing = |out: &mut dyn Write| {
        out.write_all(&[0; 1 << 20]).unwrap();
        Err::<(), _>(Error::new(ErrorKind::Io, "no space"))
    };
    assert!(write_atomically(&path, WriteMode::default(), failing).is_err());
    let keeping = WriteMode::default().overwrite(false);
    assert!(write_atomically(&path, keeping, put("new")).unwrap_err().message().contains("exists"));
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");

    // A file that appears during the write is kept too.
    fs::remove_file(&path).unwrap();
    let raced = write_atomically(&path, keeping, |out| {
        fs::write(&path, "first").unwrap();
        put("second")(out)
    });
    assert!(raced.unwrap_err().message().contains("exists"));
    assert_eq!(fs::read_to_string(&path).unwrap(), "first");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    Ok(())
}

#[cfg(unix)]
#[test]
fn permissions_and_links_are_respected() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let (path, link) = (folder.path().join("file"), folder.path().join("link"));
    let mode = || fs::metadata(&path).unwrap().permissions().mode() & 0o777;
    symlink("file", &link).unwrap();
    write_atomically(&link, WriteMode::default(), put("one"))?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    write_atomically(&link, WriteMode::default(), put("two"))?;
    assert!(link.is_symlink());
    assert_eq!((fs::read_to_string(&path).unwrap(), mode()), ("two".into(), 0o640));
    write_atomically(&path, WriteMode::default().private(), put("secret"))?;
    assert_eq!(mode(), 0o600);
    Ok(())
}

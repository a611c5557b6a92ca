//! Memory for secrets: pages of their own, which are left out of core dumps and wiped on drop.
//!
//! Only these pages are marked, so the dumps of the program that hosts the library stay as they are.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use zeroize::Zeroize;

use crate::Result;
use crate::pages::{Pages, undumped};

/// A slice of secret numbers. It has no `Debug`.
pub struct SecretSlice<T> {
    map: Pages,
    length: usize,
    element: PhantomData<T>,
}

impl<T: Copy + Default> SecretSlice<T> {
    /// `length` default values.
    pub fn new(length: usize) -> Result<Self> {
        // Whole words, which are wiped one at a time.
        let mut map =
            undumped(length.saturating_mul(size_of::<T>()).div_ceil(8).saturating_mul(8))?;
        let start = map.as_mut_ptr().cast::<T>();
        assert!(start.is_aligned(), "a page is aligned for any number");
        for index in 0..length {
            // SAFETY: the map is aligned for `T`, and has room for `length` of them.
            unsafe { start.add(index).write(T::default()) };
        }
        Ok(Self { map, length, element: PhantomData })
    }

    /// The `values`, each of which is written straight to its place.
    pub fn collect(values: impl ExactSizeIterator<Item = T>) -> Result<Self> {
        let mut slice = Self::new(values.len())?;
        slice.iter_mut().zip(values).for_each(|(place, value)| *place = value);
        Ok(slice)
    }
}

impl<T> Deref for SecretSlice<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // SAFETY: `new` has written `length` aligned values there, and the map is this slice's alone.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.length) }
    }
}

impl<T> DerefMut for SecretSlice<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as for `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.map.as_mut_ptr().cast(), self.length) }
    }
}

impl<T> Drop for SecretSlice<T> {
    fn drop(&mut self) {
        bytemuck::cast_slice_mut::<u8, u64>(&mut self.map).zeroize();
    }
}

#[cfg(all(test, target_os = "linux"))]
pub(crate) mod tests {
    use super::*;

    /// Whether the kernel would put the memory of `values` into a core dump.
    pub(crate) fn is_dumped<T>(values: &[T]) -> bool {
        let maps = std::fs::read_to_string("/proc/self/smaps").unwrap();
        let holds = |line: &str| {
            let ends = line.split(['-', ' ']).map(|end| usize::from_str_radix(end, 16).ok());
            let ends: Option<Vec<_>> = ends.take(2).collect();
            ends.is_some_and(|ends| (ends[0]..ends[1]).contains(&values.as_ptr().addr()))
        };
        let mut lines = maps.lines().skip_while(|line| !holds(line));
        !lines.find(|line| line.starts_with("VmFlags:")).unwrap().contains(" dd")
    }

    #[test]
    fn secrets_are_left_out_of_core_dumps_and_other_memory_is_not() {
        let secret = SecretSlice::collect([1i8, -1, 0].into_iter()).unwrap();
        assert_eq!(*secret, [1, -1, 0]);
        assert!(!is_dumped(&secret) && !is_dumped(&crate::sample::ternary(64).unwrap()));
        assert!(is_dumped(&secret.repeat(2)));
        assert!(SecretSlice::<f64>::new(0).unwrap().is_empty());
    }
}

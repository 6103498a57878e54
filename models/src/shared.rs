//! A part of the search state that is cheap to clone and to hash.
//!
//! A move changes a few parts of a state and leaves the rest. Each part sits behind a pointer with
//! its hash beside it, so the next state copies and hashes only what the move touched.

use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A hash that is the same on every run.
pub fn fingerprint(value: &impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// A copy-on-write `T` that remembers its hash.
#[derive(Default)]
pub struct Shared<T>(Arc<Hashed<T>>);

#[derive(Default)]
struct Hashed<T> {
    value: T,
    hash: AtomicU64,
}

const NOT_HASHED: u64 = 0;

impl<T> Shared<T> {
    /// Takes the value as it is. It is hashed when a hash is first asked for.
    pub fn new(value: T) -> Shared<T> {
        Shared(Arc::new(Hashed { value, hash: AtomicU64::new(NOT_HASHED) }))
    }
}

impl<T: Clone> Shared<T> {
    /// Copies the value if another state shares it. There is no `DerefMut`, so that every copy
    /// shows in the code.
    pub fn edit(&mut self) -> &mut T {
        let own = Arc::make_mut(&mut self.0);
        *own.hash.get_mut() = NOT_HASHED;
        &mut own.value
    }
}

impl<T: Clone> Clone for Hashed<T> {
    fn clone(&self) -> Self {
        Hashed { value: self.value.clone(), hash: AtomicU64::new(NOT_HASHED) }
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Shared(self.0.clone())
    }
}

impl<T> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: Hash> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let mut hash = self.0.hash.load(Relaxed);
        if hash == NOT_HASHED {
            // Threads that race here store the same number.
            hash = fingerprint(&self.0.value);
            self.0.hash.store(hash, Relaxed);
        }
        state.write_u64(hash);
    }
}

impl<T: PartialEq> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.value == other.0.value
    }
}

impl<T: Eq> Eq for Shared<T> {}

impl<T: fmt::Debug> fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.value.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_changes_the_hash_and_spares_the_clone() {
        let original = Shared::new(vec![1]);
        let before = fingerprint(&original);
        let mut edited = original.clone();
        edited.edit().push(2);
        assert_ne!(fingerprint(&edited), before);
        edited.edit().pop();
        assert_eq!(fingerprint(&edited), before);
        assert_eq!(*original, [1]);
    }
}

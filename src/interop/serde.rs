//! As with `Arc`, a handle is written as its value, so sharing is not kept.
#![forbid(unsafe_code)]

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Autoreleased, Object, OptionSlot, Pooled, Retained, Slot, Weak};

macro_rules! serialize_value {
    ($([$($generics:tt)*] $handle:ty;)*) => {$(
        impl<T: ?Sized + Serialize, $($generics)*> Serialize for $handle {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                T::serialize(self, serializer)
            }
        }
    )*};
}

serialize_value! {
    [] Retained<T>;
    [O: Object<Target = T>] Autoreleased<T, O>;
    [O: Object<Target = T>] Pooled<'_, T, O>;
}

impl<'de, T: ?Sized> Deserialize<'de> for Retained<T>
where
    Box<T>: Deserialize<'de>,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<T>::deserialize(deserializer).map(Self::from)
    }
}

/// It is written as an `Option` of its value.
impl<T: ?Sized + Serialize> Serialize for Weak<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.upgrade().serialize(serializer)
    }
}

/// Nothing would keep the value alive, so the result never upgrades.
impl<'de, T: Deserialize<'de>> Deserialize<'de> for Weak<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::<T>::deserialize(deserializer).map(|_| Self::new())
    }
}

/// A slot is written as its content.
macro_rules! slot_as {
    ($($slot:ident: $content:ty),*) => {$(
        impl<T: ?Sized + Serialize> Serialize for $slot<T> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                self.load().serialize(serializer)
            }
        }

        impl<'de, T: ?Sized> Deserialize<'de> for $slot<T>
        where
            Retained<T>: Deserialize<'de>,
        {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <$content>::deserialize(deserializer).map(Self::new)
            }
        }
    )*};
}

slot_as!(Slot: Retained<T>, OptionSlot: Option<Retained<T>>);

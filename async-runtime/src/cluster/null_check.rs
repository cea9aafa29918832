//! Counts the parts of a value that JSON writes as `null` although they are not `None` or `()`:
//! a float that is not finite, and a `Some` around anything that is written as `null`.

use serde::ser::{self, Serialize};

type Error = serde_json::Error;

pub(super) fn count_ambiguous_nulls(value: &impl Serialize) -> Result<usize, Error> {
    let mut counter = Counter(0);
    value.serialize(&mut counter)?;
    Ok(counter.0)
}

/// Each method returns whether JSON writes its value as `null`.
struct Counter(usize);

impl Counter {
    fn count_if(&mut self, is_ambiguous: bool) -> bool {
        self.0 += usize::from(is_ambiguous);
        is_ambiguous
    }
}

macro_rules! impl_scalars {
    ($is_null:literal: $($method:ident($($type:ty),*))*) => {$(
        fn $method(self, $(_: $type),*) -> Result<bool, Error> {
            Ok($is_null)
        }
    )*};
}

macro_rules! impl_containers {
    ($($associated:ident $method:ident($($type:ty),*))*) => {$(
        type $associated = Self;

        fn $method(self, $(_: $type),*) -> Result<Self, Error> {
            Ok(self)
        }
    )*};
}

type Name = &'static str;

impl ser::Serializer for &mut Counter {
    type Ok = bool;
    type Error = Error;

    impl_scalars! { true: serialize_none() serialize_unit() serialize_unit_struct(Name) }

    impl_scalars! { false:
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_i128(i128) serialize_u128(u128) serialize_unit_variant(Name, u32, Name)
    }

    impl_containers! {
        SerializeSeq serialize_seq(Option<usize>)
        SerializeTuple serialize_tuple(usize)
        SerializeTupleStruct serialize_tuple_struct(Name, usize)
        SerializeTupleVariant serialize_tuple_variant(Name, u32, Name, usize)
        SerializeMap serialize_map(Option<usize>)
        SerializeStruct serialize_struct(Name, usize)
        SerializeStructVariant serialize_struct_variant(Name, u32, Name, usize)
    }

    fn serialize_f32(self, value: f32) -> Result<bool, Error> {
        Ok(self.count_if(!value.is_finite()))
    }

    fn serialize_f64(self, value: f64) -> Result<bool, Error> {
        Ok(self.count_if(!value.is_finite()))
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<bool, Error> {
        let is_null = value.serialize(&mut *self)?;
        Ok(self.count_if(is_null))
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: Name,
        value: &T,
    ) -> Result<bool, Error> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        value: &T,
    ) -> Result<bool, Error> {
        value.serialize(self).map(|_| false)
    }
}

macro_rules! impl_elements {
    ($($trait:ident { $($method:ident($($type:ty)?))* })*) => {$(
        impl ser::$trait for &mut Counter {
            type Ok = bool;
            type Error = Error;

            $(fn $method<T: Serialize + ?Sized>(&mut self, $(_: $type,)? value: &T) -> Result<(), Error> {
                value.serialize(&mut **self).map(drop)
            })*

            fn end(self) -> Result<bool, Error> {
                Ok(false)
            }
        }
    )*};
}

impl_elements! {
    SerializeSeq { serialize_element() }
    SerializeTuple { serialize_element() }
    SerializeTupleStruct { serialize_field() }
    SerializeTupleVariant { serialize_field() }
    SerializeMap { serialize_key() serialize_value() }
    SerializeStruct { serialize_field(Name) }
    SerializeStructVariant { serialize_field(Name) }
}

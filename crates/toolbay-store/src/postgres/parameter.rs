//! A statement's parameters. Each says its type, so that a statement can be sent without being prepared first.

use tokio_postgres::types::{ToSql, Type};

pub trait Parameter: ToSql + Sync {
    fn sql_type(&self) -> Type;
}

impl<T: Typed + ToSql + Sync> Parameter for T {
    fn sql_type(&self) -> Type {
        T::TYPE
    }
}

pub trait Typed {
    const TYPE: Type;
}

/// A type that can be an array's item.
pub trait Item {
    const ARRAY: Type;
}

macro_rules! types {
    ($($rust:ty => $one:ident, $array:ident;)*) => {$(
        impl Typed for $rust {
            const TYPE: Type = Type::$one;
        }
        impl Item for $rust {
            const ARRAY: Type = Type::$array;
        }
    )*};
}

types! {
    bool => BOOL, BOOL_ARRAY;
    i32 => INT4, INT4_ARRAY;
    i64 => INT8, INT8_ARRAY;
    f64 => FLOAT8, FLOAT8_ARRAY;
    str => TEXT, TEXT_ARRAY;
    String => TEXT, TEXT_ARRAY;
    [u8] => BYTEA, BYTEA_ARRAY;
    Vec<u8> => BYTEA, BYTEA_ARRAY;
}

impl<T: Item> Typed for Vec<T> {
    const TYPE: Type = T::ARRAY;
}

impl<T: Typed + ?Sized> Typed for &T {
    const TYPE: Type = T::TYPE;
}

impl<T: Item + ?Sized> Item for &T {
    const ARRAY: Type = T::ARRAY;
}

impl<T: Typed> Typed for Option<T> {
    const TYPE: Type = T::TYPE;
}

impl<T: Item> Item for Option<T> {
    const ARRAY: Type = T::ARRAY;
}

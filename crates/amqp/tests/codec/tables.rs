//! Field tables of every type, built side by side for both implementations.

use std::collections::BTreeMap;

use amq_protocol::types::generation::gen_field_table;
use amq_protocol::types::parsing::parse_field_table;
use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable};
use leveret::fields::{Table, TableView, Value};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;

type Pair = (Value, AMQPValue);

fn same<T: Arbitrary + Clone + 'static>(
    ours: fn(T) -> Value,
    theirs: fn(T) -> AMQPValue,
) -> BoxedStrategy<Pair> {
    any::<T>().prop_map(move |value| (ours(value.clone()), theirs(value))).boxed()
}

fn value() -> impl Strategy<Value = Pair> {
    let leaf = prop_oneof![
        same(Value::Bool, AMQPValue::Boolean),
        same(Value::I8, AMQPValue::ShortShortInt),
        same(Value::U8, AMQPValue::ShortShortUInt),
        same(Value::I16, AMQPValue::ShortInt),
        same(Value::U16, AMQPValue::ShortUInt),
        same(Value::I32, AMQPValue::LongInt),
        same(Value::U32, AMQPValue::LongUInt),
        same(Value::I64, AMQPValue::LongLongInt),
        same(Value::F32, AMQPValue::Float),
        same(Value::F64, AMQPValue::Double),
        same(Value::Timestamp, AMQPValue::Timestamp),
        same(Value::String, |bytes| AMQPValue::LongString(bytes.into())),
        same(Value::Bytes, |bytes| AMQPValue::ByteArray(bytes.into())),
        same(
            |(scale, digits)| Value::Decimal { scale, digits },
            |(scale, value)| AMQPValue::DecimalValue(DecimalValue { scale, value }),
        ),
        Just((Value::Void, AMQPValue::Void)),
    ];
    leaf.prop_recursive(3, 12, 4, |inner| {
        let array = vec(inner.clone(), 0..4).prop_map(|pairs| {
            let (ours, theirs): (_, Vec<_>) = pairs.into_iter().unzip();
            (Value::Array(ours), AMQPValue::FieldArray(theirs.into()))
        });
        let table = table_of(inner)
            .prop_map(|(ours, theirs)| (Value::Table(ours), AMQPValue::FieldTable(theirs)));
        prop_oneof![array, table]
    })
}

/// Sorted and without repeats, which is all that a `FieldTable` can hold.
fn table_of(value: impl Strategy<Value = Pair>) -> impl Strategy<Value = (Table, FieldTable)> {
    btree_map(text(), value, 0..5).prop_map(|entries| {
        let (ours, theirs): (Vec<_>, BTreeMap<_, _>) = entries
            .into_iter()
            .map(|(name, (ours, theirs))| ((name.clone(), ours), (name.into(), theirs)))
            .unzip();
        (Table::from_iter(ours), theirs.into())
    })
}

pub fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        // They refuse to write a NUL in a short string.
        9 => vec(proptest::char::range('\u{1}', char::MAX), 0..6).prop_map(String::from_iter),
        1 => Just("n".repeat(255)),
    ]
}

pub fn table() -> impl Strategy<Value = (Table, FieldTable)> {
    table_of(value())
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn tables_agree((ours, theirs) in table()) {
        let bytes = ours.to_bytes();
        prop_assert_eq!(&gen_field_table(&theirs)(Vec::new().into()).unwrap().write, &bytes);
        prop_assert_eq!(parse_field_table(&bytes[..]).unwrap(), (&[][..], theirs));
        prop_assert_eq!(&Table::decode(&bytes).unwrap(), &ours);

        let view = TableView::parse(&bytes).unwrap();
        for (name, value) in ours.iter() {
            let borrowed = view.get(name).unwrap();
            prop_assert_eq!(borrowed.as_integer(), value.as_integer());
            prop_assert_eq!(borrowed.as_bytes(), value.as_bytes());
            let (mut copied, mut encoded) = (Vec::new(), Vec::new());
            borrowed.encode(&mut copied);
            value.encode(&mut encoded);
            prop_assert_eq!(copied, encoded);
        }
    }
}

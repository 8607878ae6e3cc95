//! Bad input never panics, and whatever is accepted survives being encoded again.

use leveret::fields::{Properties, Table};
use leveret_amqp::codec::{ContentHeader, FRAME_OVERHEAD_BYTES, Frame, Method};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::content::properties;
use crate::methods::every_method;
use crate::pool::pool;
use crate::tables::table;
use crate::whole_frame;

fn decode_as_everything(input: &[u8]) {
    if let Ok(Some((frame, length))) = Frame::parse(input, u32::MAX) {
        assert_eq!(length, frame.payload.len() + FRAME_OVERHEAD_BYTES);
    }
    if let Ok(header) = ContentHeader::decode(input) {
        assert!(input.ends_with(header.properties));
    }
    if let Ok(method) = Method::decode(input) {
        assert_eq!(Method::decode(&payload(method)), Ok(method));
    }
    if let Ok(table) = Table::decode(input) {
        assert_eq!(Table::decode(&table.to_bytes()), Ok(table));
    }
    if let Ok(properties) = Properties::parse(input) {
        let mut bytes = Vec::new();
        properties.encode(&mut bytes);
        assert_eq!(bytes[2..], input[2..]);
    }
}

fn payload(method: Method<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    method.encode_frame(1, &mut bytes);
    whole_frame(&bytes).payload.to_vec()
}

/// Mostly small lengths and type tags, which lead further into a decoder than other bytes do.
fn byte() -> impl Strategy<Value = u8> {
    prop_oneof![0..9_u8, proptest::sample::select(b"tbBsuIilLfdDTSxAFV"), any::<u8>()]
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn arbitrary_bytes(input in vec(byte(), 0..64)) {
        (0..=input.len()).for_each(|start| decode_as_everything(&input[start..]));
    }

    #[test]
    fn damaged_input(pool in pool(), table in table(), damage in vec((any::<Index>(), byte()), 3)) {
        let mut inputs = vec![Vec::new(), table.0.to_bytes()];
        properties(&pool).0.encode(&mut inputs[0]);
        inputs.extend(every_method(&pool).into_iter().map(|(method, _)| payload(method)));
        for mut input in inputs {
            for (index, byte) in &damage {
                *index.get_mut(&mut input) = *byte;
                decode_as_everything(&input);
            }
        }
    }

    #[test]
    fn a_method_of_the_wrong_length_is_refused(pool in pool(), cut: Index) {
        for (method, _) in every_method(&pool) {
            let mut input = payload(method);
            prop_assert!(Method::decode(&input[..cut.index(input.len())]).is_err());
            input.push(0);
            prop_assert_eq!(Method::decode(&input).unwrap_err().id(), method.id());
        }
    }
}

//! [`trace_fields!`](crate::trace_fields).
#![forbid(unsafe_code)]

/// Implements [`Trace`](crate::collect::Trace) from the list of the fields that own handles.
///
/// ```
/// use autorelease::{OptionSlot, Retained, trace_fields};
/// use std::cell::RefCell;
///
/// struct Node { name: String, next: OptionSlot<Node> }
/// trace_fields!(Node { next });
///
/// // A tuple struct, and generics.
/// struct Link<T>(T, RefCell<Option<Retained<Link<T>>>>);
/// trace_fields!(impl[T: 'static] Link<T> { 1 });
///
/// // An enum lists the variants that own handles. `else` is optional: it is what a cell that
/// // holds this enum is left with when its cycle is broken.
/// enum Value { Nil, Named(String, Retained<Node>), Pair { first: Box<Value>, rest: Box<Value> } }
/// trace_fields!(enum Value { Named(_, node), Pair { first, rest } } else Value::Nil);
/// ```
///
/// A field that is listed twice does not compile, in a struct or in a variant:
///
/// ```compile_fail,E0025
/// # use autorelease::{OptionSlot, trace_fields};
/// struct Node { next: OptionSlot<Node> }
/// trace_fields!(Node { next, next });
/// ```
///
/// ```compile_fail,E0025
/// # use autorelease::trace_fields;
/// enum Value { Pair { first: Box<Value>, rest: Box<Value> } }
/// trace_fields!(enum Value { Pair { first, first } });
/// ```
#[macro_export]
macro_rules! trace_fields {
    (@visit $tracer:ident, $name:expr, _) => {};
    (@visit $tracer:ident, $name:expr, $field:ident) => { $tracer.field($name, $field) };
    (@unlink $unlinked:ident, _) => {};
    (@unlink $unlinked:ident, $field:ident) => { $crate::collect::Trace::unlink($field, $unlinked) };
    (@empty $this:ident, $unlinked:ident, [] $by_field:block) => { $by_field };
    (@empty $this:ident, $unlinked:ident, [$empty:expr] $by_field:block) => {
        $unlinked.push(::core::mem::replace($this, $empty))
    };

    (
        impl[$($generics:tt)*] enum $type:ty {
            $($variant:ident $(($($item:tt),* $(,)?))? $({$($field:ident),* $(,)?})?),* $(,)?
        } $(else $empty:expr)?
    ) => {
        #[allow(unreachable_patterns, unused_variables)]
        impl<$($generics)*> $crate::collect::Trace for $type {
            fn trace<'trace>(&'trace self, tracer: &mut $crate::collect::Tracer<'trace>) {
                match self {
                    $(Self::$variant $(($($item,)* ..))? $({$($field,)* ..})? => {
                        $($($crate::trace_fields!(@visit tracer, stringify!($variant), $item);)*)?
                        $($(tracer.field(concat!(stringify!($variant), ".", stringify!($field)), $field);)*)?
                    })*
                    _ => {}
                }
            }

            fn unlink(&mut self, unlinked: &mut $crate::collect::Unlinked) {
                let this = self;
                $crate::trace_fields!(@empty this, unlinked, [$($empty)?] {
                    match this {
                        $(Self::$variant $(($($item,)* ..))? $({$($field,)* ..})? => {
                            $($($crate::trace_fields!(@unlink unlinked, $item);)*)?
                            $($($crate::trace_fields!(@unlink unlinked, $field);)*)?
                        })*
                        _ => {}
                    }
                });
            }
        }
    };

    (impl[$($generics:tt)*] $type:ty { $($field:tt),* $(,)? }) => {
        #[allow(unused_variables)]
        impl<$($generics)*> $crate::collect::Trace for $type {
            fn trace<'trace>(&'trace self, tracer: &mut $crate::collect::Tracer<'trace>) {
                let Self { $($field: _,)* .. } = self;
                $(tracer.field(stringify!($field), &self.$field);)*
            }

            fn unlink(&mut self, unlinked: &mut $crate::collect::Unlinked) {
                $($crate::collect::Trace::unlink(&mut self.$field, unlinked);)*
            }
        }
    };

    (impl $($rest:tt)*) => {
        compile_error!("expected `Type { field, .. }` or `enum Type { Variant(field, ..), .. }`");
    };
    ($($rest:tt)*) => { $crate::trace_fields!(impl[] $($rest)*); };
}

//! OpenACC's module, and PGI's older one.

use std::fmt::Write;

use itertools::Itertools;

use super::{Mentions, Module};

pub const MODULES: &[Module] = &[
    Module { name: "openacc", text },
    Module { name: "accel_lib", text: |_| "module accel_lib\n  use openacc\nend module\n".into() },
];

/// A routine's names, the runtime's function after `cufo_acc_`, its result, and its dummies.
///
/// A bare dummy is an `integer(8)` value. The other types are `data`, which is a variable of any type and rank in
/// either memory, `address`, and `maybe`, an optional `integer(8)`.
const ROUTINES: &[(&str, &str, &str, &str)] = &[
    ("acc_get_num_devices", "count", "integer(4)", "devicetype"),
    ("acc_set_device_type acc_set_device", "set_type", "", "devicetype"),
    ("acc_get_device_type acc_get_device", "type", "integer(4)", ""),
    ("acc_set_device_num", "set_number", "", "devicenum devicetype"),
    ("acc_get_device_num", "number", "integer(4)", "devicetype"),
    ("acc_get_property", "property", "integer(8)", "devicenum devicetype property"),
    ("acc_init", "init_type", "", "devicetype"),
    ("acc_init_device", "init_number", "", "devicenum devicetype"),
    ("acc_shutdown", "shutdown_type", "", "devicetype"),
    ("acc_shutdown_device", "shutdown_number", "", "devicenum devicetype"),
    ("acc_get_memory", "memory", "integer(8)", ""),
    ("acc_get_free_memory", "free_memory", "integer(8)", ""),
    ("acc_clear_freelists", "clear_pool", "", ""),
    ("acc_async_test", "is_idle", "logical(4)", "wait_arg"),
    ("acc_async_test_all", "are_idle", "logical(4)", ""),
    ("acc_wait acc_async_wait", "finish", "", "wait_arg"),
    ("acc_wait_all acc_async_wait_all", "finish_all", "", ""),
    ("acc_wait_async", "follow", "", "wait_arg async_arg"),
    ("acc_wait_all_async", "follow_all", "", "async_arg"),
    ("acc_get_default_async", "get_default", "integer(4)", ""),
    ("acc_set_default_async", "set_default", "", "async_arg"),
    ("acc_get_cuda_stream", "stream", "integer(8)", "async_arg"),
    ("acc_set_cuda_stream", "set_stream", "", "async_arg stream"),
    ("acc_is_present", "is_present", "logical(4)", "data_arg:data bytes:maybe"),
    ("acc_malloc", "malloc", "type(c_ptr)", "bytes"),
    ("acc_free", "free", "", "data_dev:address"),
    ("acc_deviceptr", "device_address", "type(c_ptr)", "data_arg:data"),
    ("acc_hostptr", "host_address", "type(c_ptr)", "data_dev:address"),
    ("acc_map_data", "map", "", "data_arg:data data_dev:data bytes"),
    ("acc_map_data", "map_address", "", "data_arg:data data_dev:address bytes"),
    ("acc_map_data", "map_addresses", "", "data_arg:address data_dev:address bytes"),
    ("acc_unmap_data", "unmap", "", "data_arg:data"),
    ("acc_unmap_data", "unmap_address", "", "data_arg:address"),
];

/// As `ROUTINES`, for subroutines that also have a form with `_async` and a queue.
const QUEUED: &[(&str, &str, &str)] = &[
    ("acc_copyin acc_pcopyin acc_present_or_copyin", "copyin", "data_arg:data bytes:maybe"),
    ("acc_create acc_pcreate acc_present_or_create", "create", "data_arg:data bytes:maybe"),
    ("acc_copyout", "copyout", "data_arg:data bytes:maybe"),
    ("acc_copyout_finalize", "copyout_finalize", "data_arg:data bytes:maybe"),
    ("acc_delete", "delete", "data_arg:data bytes:maybe"),
    ("acc_delete_finalize", "delete_finalize", "data_arg:data bytes:maybe"),
    ("acc_update_device", "update_device", "data_arg:data bytes:maybe"),
    ("acc_update_self acc_update_host", "update_self", "data_arg:data bytes:maybe"),
    ("acc_attach", "attach", "ptr_addr:data"),
    ("acc_detach", "detach", "ptr_addr:data"),
    ("acc_detach_finalize", "detach_finalize", "ptr_addr:data"),
    (COPIES, "copy", "dest:data src:data bytes"),
    (COPIES, "copy_to_address", "dest:address src:data bytes"),
    (COPIES, "copy_from_address", "dest:data src:address bytes"),
    (COPIES, "copy_addresses", "dest:address src:address bytes"),
];

const COPIES: &str = "acc_memcpy_to_device acc_memcpy_from_device acc_memcpy_device";

fn text(mentions: Mentions) -> String {
    let mut text = String::new();
    for (names, function, result, dummies) in ROUTINES {
        add(&mut text, mentions, names, function, result, dummies);
    }
    for (names, function, dummies) in QUEUED {
        add(&mut text, mentions, names, function, "", dummies);
        let names = names.split(' ').map(|name| format!("{name}_async")).join(" ");
        add(
            &mut text,
            mentions,
            &names,
            &format!("{function}_async"),
            "",
            &format!("{} async_arg", dummies.replace(":maybe", "")),
        );
        if let Some(whole) = dummies.strip_suffix(" bytes:maybe") {
            add(&mut text, mentions, &names, &format!("{function}_whole_async"), "", &format!("{whole} async_arg"));
        }
    }
    include_str!("../../modules/openacc.cuf").replacen("  ! The interfaces are written here.\n", &text, 1)
}

fn add(text: &mut String, mentions: Mentions, names: &str, function: &str, result: &str, dummies: &str) {
    let mut names = names.split(' ').filter(|name| mentions(name));
    let Some(first) = names.next() else { return };
    let dummies: Vec<_> =
        dummies.split_whitespace().map(|dummy| dummy.split_once(':').unwrap_or((dummy, ""))).collect();
    let keyword = if result.is_empty() { "subroutine" } else { "function" };
    _ = writeln!(
        text,
        "  interface {first}\n    {result} {keyword} cufo_acc_{function}({})\n      import",
        dummies.iter().map(|it| it.0).join(", ")
    );
    for (name, ty) in dummies {
        _ = match ty {
            "data" => {
                writeln!(text, "      !dir$ ignore_tkr (d) {name}\n      type(*), dimension(..), target :: {name}")
            }
            "address" => writeln!(text, "      type(c_ptr), value :: {name}"),
            "maybe" => writeln!(text, "      integer(8), intent(in), optional :: {name}"),
            _ => writeln!(text, "      integer(8), value :: {name}"),
        };
    }
    _ = writeln!(text, "    end {keyword}\n  end interface");
    names.for_each(|name| _ = writeln!(text, "  interface {name}\n    procedure cufo_acc_{function}\n  end interface"));
}

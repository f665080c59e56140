from tests.builder.checks.nodes import config, image, node

USR, ETC = "/usr/lib/systemd/system", "/etc/systemd/system"


def service(line):
    return f"[Service]\n{line}\n"


def test_a_unit_has_the_drop_ins_of_every_layer_in_the_order_of_their_names():
    own = image({f"{USR}/a@.service": service("Nice=1"), f"{USR}/a@.service.d/30.conf": service("Nice=9")})
    peer = image({f"{USR}/a@.service.d/20.conf": service("Nice=2")}, name="peer")
    written = config({f"{ETC}/a@x.service.d/30.conf": service("Nice=3")})

    unit = node(written, own, peer).units["a@x.service"]

    assert unit.files[0].path == f"{USR}/a@.service"
    assert [setting.value for setting in unit.all("Service", "Nice")] == ["1", "2", "3"]


def test_the_config_replaces_and_masks_an_images_units():
    own = image({f"{USR}/a.service": service("Nice=1"), f"{USR}/b.service": service("Nice=1")})
    seen = node(own, config({f"{ETC}/a.service": service("Nice=2"), f"{ETC}/b.service": "-> /dev/null"}))

    assert seen.units["a.service"].last("Service", "Nice") == "2"
    assert (seen.units["b.service"].path, seen.unit_file("b.service").path) == ("", "/dev/null")


def test_a_built_in_is_switched_off_by_an_image_or_by_the_config():
    by_image = node(config({}), image({}, replaces=["docker-flatcar"]))
    by_config = node(image({}), config({"/etc/extensions/docker-flatcar.raw": "-> /dev/null"}))

    assert node(image({}), config({})).command("docker").entry
    for seen in (by_image, by_config):
        assert [builtin.name for builtin in seen.switched_off] == ["docker-flatcar"]
        assert not seen.command("docker").entry


def test_a_settings_file_in_etc_takes_the_place_of_an_images():
    own = image(
        {"/usr/lib/tmpfiles.d/a.conf": "", "/usr/lib/tmpfiles.d/b.conf": "", "/usr/lib/tmpfiles.d/c": ""}
    )
    seen = node(own, config({"/etc/tmpfiles.d/a.conf": ""}))

    paths = [entry.path for entry in seen.settings_files("tmpfiles.d")]
    assert paths == ["/etc/tmpfiles.d/a.conf", "/usr/lib/tmpfiles.d/b.conf"]

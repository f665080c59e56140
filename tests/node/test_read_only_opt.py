"""Updates are written to /opt, which an image with files there makes read-only."""


def test_updates_are_refused_beside_an_image_with_files_in_opt(rig):
    rig.release("agent", ["1.0.0"], waive={"opt": "upstream needs this path"})
    rig.project({"updates": "patch"}, "{containerd: 2.3.4, agent: 1.0.0}")
    assert "no extension of this node could be updated" in rig.refusal()
    rig.render("ignition", "containerd")
    rig.project({"updates": "off"}, "{containerd: 2.3.4, agent: 1.0.0}")
    rig.render("ignition")

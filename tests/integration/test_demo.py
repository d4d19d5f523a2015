from tests.demo import demo


def test_the_demo_breaks_a_node_explains_it_and_ends_with_vgpus(lab, capfd):
    assert demo(lab) == 0

    output = capfd.readouterr().out
    assert output.index("NO GPU") < output.index("vgpu-applied-before-vfs") < output.index("NVIDIA_A2-2Q: 8")

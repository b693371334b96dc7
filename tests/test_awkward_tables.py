"""What headers, titles and units say about a file of numbers is followed, or else the file is refused."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from objslam import Config, InputError, PoseStream
from objslam.geometry.transforms import rigid
from objslam.io.sources.hand_eye import read_hand_eye
from objslam.io.sources.intrinsics import read_intrinsics
from objslam.io.sources.poses import read_poses, read_transform
from objslam.io.sources.touches import read_touches

POSE = rigid(Rotation.from_quat([0.1, -0.5, 0.7, 0.5]).as_matrix(), (0.4, -0.1, 0.3))
XYZW, WXYZ = "7.5 0.4 -0.1 0.3 0.1 -0.5 0.7 0.5", "7.5 0.4 -0.1 0.3 0.5 0.1 -0.5 0.7"


@pytest.fixture
def file(tmp_path):
    def written(text, name="a.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return written


@pytest.mark.parametrize(
    "text",
    [
        f"# timestamp tx ty tz qx qy qz qw\n{XYZW}",
        f"# timestamp tx ty tz qw qx qy qz\n{WXYZ}",
        f"# Columns: time x y z (qw qx qy qz)\n# by the index of each row\n\n{WXYZ}",
        f"#timestamp [s], p_RS_R_x [m], p_RS_R_y [m], p_RS_R_z [m], q_RS_w [], q_RS_x [], q_RS_y [], q_RS_z []\n{WXYZ}",
        f"Scan 3\nTime;X;Y;Z;QW;QX;QY;QZ\ns;m;m;m;;;;\n{WXYZ.replace(' ', ';')}",
        f"# quaternions are wxyz\n{WXYZ}",
        f"# rotation as qw qx qy qz\n{WXYZ}",
        f"# converted from wxyz\n# t x y z qx qy qz qw\n{XYZW}",
        f"# x y z qx qy qz qw of the camera at each time\n{XYZW}",
        "qx qy qz qw x y z time\n0.1 -0.5 0.7 0.5 0.4 -0.1 0.3 7.5",
        XYZW.replace("-", "\N{MINUS SIGN}"),
    ],
)
def test_a_pose_logs_header_gives_its_order(text, file):
    assert np.allclose(read_poses(file(text)).at(7.5), POSE)


def test_a_streams_header_gives_its_order():
    (stream := PoseStream()).add_lines([b"# time tx ty tz qw qx qy qz", WXYZ.encode()], "tum")
    assert np.allclose(stream.at(7.5), POSE)


def test_a_transforms_header_gives_its_order(file):
    assert np.allclose(read_transform(file(f"# x y z qw qx qy qz\n{WXYZ[4:]}")), POSE)


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        (f"# wxyz or xyzw\n{WXYZ}", "tum", "both"),
        (f"# t x[cm] y[cm] z[cm] qx qy qz qw\n{XYZW}", "tum", "in cm"),
        ("# x y z rx ry rz time\n0.4 0.1 0.3 1 1 1 2", "ur", "another order"),
        ("# time rx ry rz x y z\n2 1 1 1 0.4 0.1 0.3", "ur", "another order"),
    ],
)
def test_a_header_that_contradicts_the_format_is_refused(text, name, cause, file):
    with pytest.raises(InputError, match=cause):
        read_poses(file(text), name)


@pytest.mark.parametrize(
    "text",
    [
        "Time,X,Y,Z,Object ID\n1.5,0.4,-0.03,0.05,2",
        "time,x,y,z,objectId,note\n1.5,0.4,\N{MINUS SIGN}0.03,0.05,2.0,a",
        "Presses of 3 May, left finger\n,,,,\ntime,x,y,z,object-id\n1.5,0.4,-0.03,0.05,2",
        "sep=;\r\ntime;x;y;z;object_id\r\n1,5;0,4;-0,03;0,05;2\r\n",
        "time,x,y,z,object_id\n-,-,-,-,\n1.5,0.4,-0.03,0.05,2",
        "time,x,y,z,object_id\ns,m,m,m,-\n1.5,0.4,-0.03,0.05,2",
        "time,x,y,z,object_id\n[ms],[mm],[mm],[mm],\n1500,400,-30,50,2",
        "seconds,cm,cm,cm,\ntime,x,y,z,object_id\n1.5,40,-3,5,2",
        "Time (s),x [mm],y_mm,Z in millimetres,Object\n1.5,400,-30,50,2",
        "# time x y z object_id\n1.5 0.4 -0.03 0.05 2",
        "# time,x,y,z\nz,y,x,time,object_id\n0.05,-0.03,0.4,1.5,2",
        "\ttime\tx\ty\tz\tobject_id\n\t1.5\t0.4\t-0.03\t0.05\t2",
    ],
)
def test_a_touch_file_as_a_spreadsheet_saves_it(text, file):
    (press,) = read_touches(file(text))
    assert press.time == 1.5 and np.allclose(press.points, [[0.4, -0.03, 0.05]]) and press.object_id == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,x,y,z\ns,ft,ft,ft\n1,1,1,1", "x is in 'ft'"),
        ("time,x (mm),y,z\ns,m,m,m\n1,1,1,1", "two units for x"),
        ("time,x,y,z,objet id\n1,1,1,1,2", "'objet id' but no 'object_id'"),
        ("time,x,y,z,object_id\n1,1,1,1,2.5", "not a whole number"),
        ("time,x,y,z,object_id\n1,1,1,1,mug", "'mug', not a number"),
        ("Presses\ntime,x,z\n1,1,1", "no column 'y'"),
    ],
)
def test_a_touch_file_that_is_unclear_names_the_cause(text, cause, file):
    with pytest.raises(InputError, match=cause):
        read_touches(file(text))


@pytest.mark.parametrize("reader", [read_intrinsics, read_hand_eye, read_transform])
@pytest.mark.parametrize(("lines", "cause"), [(25_000, "200000 numbers"), (100_000, "over 1 MB")])
def test_a_long_log_is_no_calibration(reader, lines, cause, file):
    with pytest.raises(InputError, match=cause):
        reader(file(f"{XYZW}\n" * lines))


@pytest.mark.parametrize(
    ("reader", "name", "text"),
    [
        (read_hand_eye, "a.yaml", "transformation: " + "[" * 1000 + "]" * 1000),
        (read_hand_eye, "a.yaml", "transformation: {x: a, y: 0, z: 0, qx: 0, qy: 0, qz: 0, qw: 1}"),
        (read_intrinsics, "a.yaml", "K: " + "[" * 1000 + "]" * 1000),
        (read_intrinsics, "a.json", '{"K": ' + "[" * 5000 + "]" * 5000 + "}"),
        (Config.load, "a.json", '"' + '\\"' * 500_000),
    ],
    ids=range(5),
)
def test_a_malformed_document_gets_one_line(reader, name, text, file):
    with pytest.raises(InputError, match=name) as caught:
        reader(file(text, name))
    assert "\n" not in str(caught.value)

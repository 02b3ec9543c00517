import io
import json
import tarfile
import zipfile
import zlib

import inflate64
import pytest

from tests.corpus.stock import contents, counts, exported, ingest, jpeg, metadata, packed, write

KINDS = ["tar", "tar.gz", "tar.bz2", "tar.xz", "zip"]


@pytest.mark.parametrize("kind", KINDS)
def test_members_keep_their_full_names(tmp_path, corpus, kind, small_rounds):
    files = {"trip 2.0.jpg": jpeg(0), "trip 2.1.jpg": jpeg(1), "été/bare": jpeg(2)}
    litter = {"__MACOSX/._a.jpg": b"?", "notes.txt": b"?", "a.MOV": b"?"}
    archive = write(tmp_path, {f"a.{kind}": packed(files | litter, kind)}) / f"a.{kind}"
    assert counts(ingest(archive, corpus)) == (3, 0, 0, 3)
    assert contents(corpus) == {f"{archive}/{name}": content for name, content in files.items()}
    assert exported(corpus, tmp_path / "out") == files
    assert ingest(archive, corpus).summary["unchanged"] == 3


def test_shards_bring_their_captions_and_licences(tmp_path, corpus, engine):
    def shard(seed, licence):
        notes = json.dumps({"license": licence, "score": float("nan")}).encode()
        return packed({"0001.jpg": jpeg(seed), "0001.json": notes, "0001.txt": b"a cat"}, "tar")

    shards = {"0.tar": shard(0, "CC-BY"), "1.tar": shard(1, "cc0"), "2.tar": shard(2, "mine")}
    folder = write(tmp_path / "in", shards | {"0.parquet": b"PAR1", "0_stats.json": b"{}"})
    result = ingest(folder, corpus, engine, licence=["cc*"])
    assert (counts(result), result.summary["filtered"]) == ((2, 0, 0, 8), 1)
    assert contents(corpus) == {f"{folder}/{n}.tar/0001.jpg": jpeg(n) for n in range(2)}
    assert metadata(corpus)["0001.jpg"] in [
        {"license": licence, "caption": "a cat"} for licence in ("CC-BY", "cc0")
    ]


@pytest.mark.parametrize("outer", ["tar", "tar.gz", "zip"])
def test_archives_inside_archives_are_opened(tmp_path, corpus, outer):
    inner = {f"{n}.{kind}": packed({"a.jpg": jpeg(n)}, kind) for n, kind in enumerate(KINDS)}
    archive = write(tmp_path, {"all": packed(inner | {"b.jpg": jpeg(9)}, outer)}) / "all"
    ingest(archive, corpus)
    expected = {f"{archive}/{name}/a.jpg": jpeg(n) for n, name in enumerate(inner)}
    assert contents(corpus) == expected | {f"{archive}/b.jpg": jpeg(9)}


@pytest.mark.parametrize("harm", ["cut in a member", "cut between members", "header overwritten"])
def test_a_damaged_tar_gives_what_it_can_and_fails_by_name(tmp_path, corpus, harm):
    whole = packed({f"{n}.jpg": jpeg(n) for n in range(5)}, "tar")
    last = whole.index(b"4.jpg")
    damaged = {
        "cut in a member": whole[: last + 700],
        "cut between members": whole[:last],
        "header overwritten": whole[:last] + b"?" * 512 + whole[last + 512 :],
    }[harm]
    result = ingest(write(tmp_path / "in", {"a.tar": damaged}), corpus)
    assert result.summary["added"] == 4
    assert "damaged or cut short" in dict(result.failures)[f"{tmp_path}/in/a.tar"]


def test_a_rebuilt_tar_with_equal_sizes_and_times_is_read_again(tmp_path, corpus):
    for seed in range(2):
        write(tmp_path, {"a.tar": packed({"a.jpg": jpeg(seed).ljust(5000, b"\0")}, "tar")})
        assert ingest(tmp_path / "a.tar", corpus).summary["added"] == 1


def test_a_hard_link_is_a_second_name(tmp_path, corpus):
    write(tmp_path, {"a.jpg": jpeg(0)})
    (tmp_path / "b.jpg").hardlink_to(tmp_path / "a.jpg")
    with tarfile.open(tmp_path / "links.tar", "w") as archive:
        for name in ("a.jpg", "b.jpg"):
            archive.add(tmp_path / name, name)
    assert counts(ingest(tmp_path / "links.tar", corpus)) == (1, 1, 0, 0)


def test_a_zip_from_macos_keeps_its_accents(tmp_path, corpus):
    unflagged = packed({"caf__.jpg": jpeg(0)}, "zip").replace(b"caf__", "café".encode())
    ingest(write(tmp_path / "in", {"a.zip": unflagged}), corpus)
    assert list(contents(corpus)) == [f"{tmp_path}/in/a.zip/café.jpg"]


def zipped(files, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize("has_field", [True, False])
def test_a_name_in_a_legacy_code_page_makes_no_false_folder(tmp_path, corpus, has_field):
    stored, entry = "表紙.jpg".encode("shift_jis"), zipfile.ZipInfo("????.jpg")
    field = b"\1" + zlib.crc32(stored).to_bytes(4, "little") + "表紙.jpg".encode()
    entry.create_system, entry.extra = 0, (b"up" + bytes([len(field), 0]) + field) * has_field
    write(tmp_path, {"a.zip": zipped({entry: jpeg(0)}).replace(b"????.jpg", stored)})
    ingest(tmp_path / "a.zip", corpus)
    name = "表紙.jpg" if has_field else stored.decode("cp437")
    assert list(contents(corpus)) == [f"{tmp_path}/a.zip/{name}"]


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, 9])
def test_zips_of_rarer_methods_are_read_and_checked(tmp_path, corpus, method, monkeypatch):
    class Deflate64(inflate64.Deflater):
        compress = inflate64.Deflater.deflate

    padded = jpeg(0) + bytes(300_000)
    files = {"a.jpg": padded, "b.jpg": jpeg(1), "in.zip": zipped({"c.jpg": jpeg(2)})}
    with monkeypatch.context() as writing:
        if method == 9:
            writing.setattr(zipfile, "_check_compression", lambda method: None)
            writing.setattr(zipfile, "_get_compressor", lambda *settings: Deflate64())
        content = zipped(files, method)
    checksum = zlib.crc32(jpeg(1)).to_bytes(4, "little")
    result = ingest(write(tmp_path / "in", {"a.zip": content.replace(checksum, b"????")}), corpus)
    assert sorted(contents(corpus).values()) == sorted([padded, jpeg(2)])
    assert [reason for _, reason in result.failures] == ["cannot read it: its checksum is wrong"]


def test_a_padded_image_is_refused_and_its_neighbours_go_in(tmp_path, corpus):
    padding = bytes(33 * 10**6)
    files = {"padded.jpg": jpeg(0) + padding, "disk.img": padding, "sound.jpg": jpeg(1)}
    result = ingest(write(tmp_path / "in", {"a.zip": zipped(files)}), corpus)
    assert counts(result) == (1, 0, 1, 1)
    assert "100 times its size" in result.failures[0][1]


def nested(depth):
    content = nested(depth - 1) if depth else b""
    return zipped({f"{n}.{'zip' if depth else 'jpg'}": content for n in range(60)})


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: nested(2), "members"),
        (lambda: zipped({f"{n}.txt": b"a" * 10**6 for n in range(40)}), "names and sidecars"),
        (lambda: zipped({f"{n}.jpg": jpeg(0) + bytes(2 * 10**7) for n in range(4)}), "MB"),
    ],
)
def test_an_archive_that_unpacks_out_of_proportion_is_refused(tmp_path, corpus, make, limit):
    result = ingest(write(tmp_path / "in", {"a.zip": make(), "b.jpg": jpeg(1)}), corpus)
    assert counts(result) == (1, 0, 1, 0)
    assert f"{limit}, the limit for its" in result.failures[0][1]

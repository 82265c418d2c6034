"""The training loop and what it is fed."""

import gc
import subprocess
import sys
import tracemalloc
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import tensorflow as tf

from conftest import ROOT
from skinedge_export.data import augment
from skinedge_export.data.dataset import DataOptions, Findings, read_datasets
from skinedge_export.data.store import Part, PixelStore
from skinedge_export.data.views import Views
from skinedge_export.models import graph_of
from skinedge_export.models.base import Mode
from skinedge_export.recipe import Cnn, Teacher
from skinedge_export.storage import Record
from skinedge_export.training import cnn, distillation, loop
from skinedge_export.training.job import Job, SoftLabels
from skinedge_export.training.optimizer import optimizer_for

SMALL = Cnn(
    name="net", backbone="mobilenetv4_small", sizes=(32,), epochs=2, frozen_blocks=15, pretrained=False
)


def job_for(data, scratch):
    samples, store = read_datasets([data], DataOptions(), Findings()), PixelStore(224, scratch)
    store.add(samples, Findings())
    part = Part(samples, np.unique([sample.label for sample in samples], return_inverse=True)[1], store)
    return Job(3, part, part.where([]), 0, scratch / "checkpoint.safetensors")


@pytest.fixture
def job(drawn_data, tmp_path):
    return job_for(drawn_data, tmp_path)


@pytest.mark.slow
def test_a_killed_training_resumes_to_the_same_weights(job, monkeypatch):
    whole, _ = loop.fit(cnn.task_of(SMALL, job), loop.strategy())
    batch, asked = loop.Task.batch, []

    def dying(task, step, replicas):
        asked.append(step)
        if asked == [0, 1, 2]:
            raise KeyboardInterrupt
        return batch(task, step, replicas)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(loop.Task, "batch", dying)
    with pytest.raises(KeyboardInterrupt):
        loop.fit(cnn.task_of(SMALL, job), loop.strategy())
    resumed, _ = loop.fit(cnn.task_of(SMALL, job), loop.strategy())
    assert asked[3] == 2
    for name, weight in whole.stored().items():
        np.testing.assert_allclose(resumed.stored()[name], weight, atol=1e-3)


@pytest.mark.slow
def test_training_spreads_over_several_devices(drawn_data, tmp_path):
    script = f"""
import tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
import sys; sys.path.insert(0, "export")
from pathlib import Path
from test_loop import *
job = job_for(Path({str(drawn_data)!r}), Path({str(tmp_path)!r}))
devices = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
network, curve = loop.fit(cnn.task_of(SMALL, job), devices)
one, other = (value.numpy() for value in network.head.kernel.value.values)
print(one.any() and (one == other).all(), abs(curve[0]["loss"] - np.log(3)) < 0.01)"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ROOT / "tests", capture_output=True, text=True)
    assert done.stdout.split() == ["True", "True"], done.stderr


def test_decoded_pictures_are_not_kept_in_memory(job, tmp_path):
    """Only arrays count, and only those made for the store, so that nothing else in the process matters."""
    tracemalloc.start()
    store = PixelStore(224, tmp_path)
    store.add(job.train.samples, Findings())
    gc.collect()
    traces = tracemalloc.take_snapshot().traces
    tracemalloc.stop()
    assert (
        sum(
            trace.size == job.train[0].nbytes or 0 < trace.size - job.train[0].nbytes < 100
            for trace in traces
        )
        < 6
    )


def test_rare_classes_are_drawn_more_often(job):
    part = replace(job.train, labels=np.array([0] * 54 + [1] * 6))
    assert np.bincount(part.labels, part.chances(0)) == pytest.approx([0.9, 0.1])
    assert np.bincount(part.labels, part.chances(0.5)) == pytest.approx([0.75, 0.25])


def test_a_network_that_knows_only_the_camera_gains_nothing(job):
    """One source is 90% class 0 and the other 90% class 1. Equal logits must already be the best guess."""
    labels = np.array([0] * 27 + [1] * 3 + [0] * 3 + [1] * 27)
    samples = [replace(sample, source="ab"[at // 30]) for at, sample in enumerate(job.train.samples)]
    settings = msgspec.structs.replace(SMALL, balance=0, consistency=0)
    task = cnn.task_of(settings, replace(job, classes=2, train=Part(samples, labels, job.train.store)))
    _, targets = task.examples(300, 32, np.random.default_rng(0))
    camera = np.where(targets[:, 1, :1] > 0.5, [1, -1], [-1, 1]).astype(np.float32)

    class Knowing:
        def forward(self, logits, mode):
            return {"scores": logits}

    equal, knowing = (float(task.loss(Knowing(), tf.constant(x * camera), targets, Mode())) for x in (0, 1))
    assert equal < 0.45 and equal < knowing


def test_a_class_that_a_source_lacks_is_not_favoured_in_it(job):
    samples = [replace(sample, source=sample.label) for sample in job.train.samples]
    view = Views(replace(job.train, samples=samples), 3, 0, 0).draw(np.random.default_rng(0))
    best_logits = np.sort(view.target / view.prior)
    assert best_logits[1] < best_logits[2] / 20


def test_views_get_every_condition_and_every_resize(job, monkeypatch):
    used, resize = set(), augment.cv2.resize
    spies = [
        (lambda pixels, rng, c=change: used.add(c) or c(pixels, rng), p) for change, p in augment._CONDITIONS
    ]
    wanted = {change for change, _ in augment._CONDITIONS} | {augment.cv2.INTER_LANCZOS4}
    monkeypatch.setattr(augment, "_CONDITIONS", spies)
    monkeypatch.setattr(
        augment.cv2, "resize", lambda *a, **k: used.add(k.get("interpolation")) or resize(*a, **k)
    )
    pictures, _ = cnn.task_of(SMALL, job).examples(100, 32, np.random.default_rng(0))
    assert wanted <= used
    assert len({picture.tobytes() for picture in pictures}) == 100


def test_training_and_export_run_the_same_filters_and_crop(job):
    settings = msgspec.structs.replace(SMALL, filters=("equalise", "sobel"), crop=160)
    network, pictures = cnn.task_of(settings, job).network(), np.stack([job.train[0], job.train[30]])
    network.backbones[0].settle(tf.image.resize(pictures, (32, 32)))
    network.head.kernel.assign(np.random.default_rng(0).normal(0, 0.03, network.head.kernel.shape))
    record = Record(network.stored())
    network.restore(record.arrays)
    trained = network.forward(tf.constant(pictures), Mode())["scores"]
    exported = graph_of(settings, record, int8=False)(tf.constant(pictures))["scores"]
    np.testing.assert_allclose(exported, trained, rtol=0.01, atol=0.01)
    assert not np.allclose(
        graph_of(SMALL, record, int8=False)(tf.constant(pictures))["scores"], trained, atol=0.01
    )


def test_muon_treats_every_kernel_but_depthwise_ones_and_the_last(job):
    settings = msgspec.structs.replace(SMALL, backbone="mobilenetv2", head_filters=8)
    network, optimizer = cnn.task_of(settings, job).network(), optimizer_for(settings, 10)
    weights = network.named_weights()
    with_adam = [
        optimizer._should_use_adamw(weights[f"{name}.weight"])
        for name in ("conv_head", "blocks.0.0.conv_dw", "head")
    ]
    assert with_adam == [False, True, True]
    kernel = network.neck.convolutions[0].kernel
    before = kernel.numpy()
    optimizer.apply([tf.random.stateless_normal(kernel.shape, (0, 0)) * np.logspace(-1, 0, 8)], [kernel])
    spectrum = np.linalg.svd((kernel.numpy() - before).reshape(-1, 8), compute_uv=False)
    assert spectrum.max() < 2 * spectrum.min()


def test_a_student_gets_the_very_views_that_its_teacher_labelled(job):
    teacher = Teacher(mixup=0.5)
    views = Views(job.train, 3, teacher.balance, teacher.mixup)
    # The stand-in's logits are a picture's mean colour.
    labelled = [
        distillation.numbered_view(views.draw, teacher, job.seed, n)[1].mean(axis=(0, 1)) for n in range(20)
    ]
    settings = msgspec.structs.replace(SMALL, distillation=1.0, consistency=0)
    task = cnn.task_of(settings, replace(job, soft_labels=SoftLabels(teacher, np.array(labelled))))
    pictures, targets = task.examples(16, 32, np.random.default_rng(1))
    np.testing.assert_allclose(pictures.mean(axis=(1, 2)), targets[:, 2], rtol=1e-5)

    class Saying:
        def forward(self, logits, mode):
            return {"scores": logits}

    targets[:, 2] /= 40
    losses = [
        float(task.loss(Saying(), tf.constant(x * targets[:, 2]), targets, Mode())) for x in (0.5, 1, 2)
    ]
    assert np.argmin(losses) == 1


@pytest.mark.slow
def test_a_teacher_learns_and_its_labels_are_kept(job, tmp_path):
    pytest.importorskip("timm", reason="needs the teacher extra")
    teacher = Teacher(
        model="test_resnet", pretrained=False, epochs=8, batch=16, learning_rate=3e-3, views=1, conditions=0
    )
    soft = distillation.soft_labels(teacher, job, tmp_path / "labels.safetensors")
    views = Views(job.train, 3, teacher.balance, teacher.mixup)
    truth = [
        distillation.numbered_view(views.draw, teacher, job.seed, n)[0].target.argmax() for n in range(60)
    ]
    assert np.mean(soft.logits.argmax(axis=1) == truth) > 0.7
    again = distillation.soft_labels(Teacher(model="none"), job, tmp_path / "labels.safetensors")
    assert (again.logits == soft.logits).all()

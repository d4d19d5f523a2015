"""The Operator Lifecycle Manager, with a catalog of the lab's releases in `stable` and in one channel a series."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Sequence

from ..cluster import Cluster
from ..gpu_operator import installation
from ..gpu_operator.installation import CSV, PACKAGE, SUBSCRIPTION, csv_name
from ..gpu_operator.releases import RELEASES, Release
from ..kube.crds import Kind
from ..kube.informer import Informer
from ..kube.objects import Object, dig, has_condition, name_of, path_of
from ..kube.tasks import reconcile_on

INSTALL_PLAN = Kind("operators.coreos.com/v1alpha1", "InstallPlan")
PACKAGE_MANIFEST = Kind("packages.operators.coreos.com/v1", "PackageManifest")
CATALOG = "certified-operators"


class Olm:
    """It never goes back, and goes forward straight to a channel's head, as the bundles' skip range allows."""

    def __init__(self, cluster: Cluster, releases: Sequence[str]) -> None:
        self._cluster, self._client, self._namespace = cluster, cluster.client, cluster.namespace
        offered = sorted((RELEASES[each] for each in releases), key=lambda release: release.numbers)
        self._releases = {csv_name(release): release for release in offered}
        self._channels = {"stable": list(self._releases)}
        for name, release in self._releases.items():
            self._channels.setdefault("v" + release.version.rpartition(".")[0], []).append(name)
        self._numbers = itertools.count(1)
        self.installed: list[str] = []
        """Each CSV that an approved plan has made."""

    async def start(self) -> None:
        cluster, wake = self._cluster, asyncio.Event()
        for kind in (INSTALL_PLAN, PACKAGE_MANIFEST):
            await kind.define(self._client)
            cluster.neighbours.push_async_callback(kind.remove, self._client)
        channels = [
            {"name": name, "currentCSV": csvs[-1], "entries": [{"name": csv} for csv in reversed(csvs)]}
            for name, csvs in self._channels.items()
        ]
        status = {"catalogSource": CATALOG, "channels": channels}
        metadata = {"labels": {"catalog": CATALOG}}
        await self._client.apply(PACKAGE_MANIFEST.new(PACKAGE, self._namespace, metadata=metadata, status=status))
        for kind in (SUBSCRIPTION, CSV, INSTALL_PLAN):
            informer = Informer(self._client, kind.path(self._namespace))
            informer.handlers.append(lambda *_: wake.set())
            cluster.run_neighbour(informer.run())
        cluster.neighbours.enter_context(
            cluster.pods.calling(lambda old, new: installation.is_operator_pod(new or old) and wake.set())
        )
        cluster.run_neighbour(reconcile_on(wake, self._reconcile))

    async def _reconcile(self) -> None:
        subscriptions, csvs, plans = [
            await self._client.list(kind.path(self._namespace)) for kind in (SUBSCRIPTION, CSV, INSTALL_PLAN)
        ]
        if csvs:
            await self._run(max(csvs, key=lambda csv: self._releases[name_of(csv)].numbers), csvs)
        else:  # The Deployment goes with its CSV. The CRDs, the ClusterPolicy and the operands stay.
            await self._client.delete(f"/apis/apps/v1/namespaces/{self._namespace}/deployments/gpu-operator")
        for subscription in subscriptions:
            await self._resolve(subscription, csvs, plans)

    async def _resolve(self, subscription: Object, csvs: list[Object], plans: list[Object]) -> None:
        spec, installed = subscription["spec"], dig(subscription, "status", "installedCSV")
        channel = self._channels.get(spec["channel"], [])
        if not channel or any(dig(csv, "status", "phase") != "Succeeded" for csv in csvs):
            return
        if installed is None:
            wanted = spec.get("startingCSV") or channel[-1]
            if csvs or wanted not in channel:  # A CSV that no Subscription has makes the constraints unsatisfiable.
                return
        elif self._releases[channel[-1]].numbers > self._releases[installed].numbers:
            wanted = channel[-1]
        else:
            return
        reference = dig(subscription, "status", "installPlanRef", "name")
        plan = next((each for each in plans if name_of(each) == reference), None)
        if plan is None or wanted not in plan["spec"]["clusterServiceVersionNames"]:
            await self._plan(subscription, wanted)
        elif plan["spec"]["approved"] and dig(plan, "status", "phase") != "Complete":
            await self._execute(subscription, plan, self._releases[wanted])

    async def _plan(self, subscription: Object, csv: str) -> None:
        approval = subscription["spec"].get("installPlanApproval", "Automatic")
        spec = {"clusterServiceVersionNames": [csv], "approval": approval, "approved": approval == "Automatic"}
        status = {"phase": "Installing" if spec["approved"] else "RequiresApproval"}
        name = f"install-{next(self._numbers)}"
        await self._client.apply(INSTALL_PLAN.new(name, self._namespace, spec=spec, status=status), "catalog")
        pending = {"currentCSV": csv, "state": "UpgradePending", "installPlanRef": {"name": name}}
        await self._client.patch(path_of(subscription), {"status": pending})

    async def _execute(self, subscription: Object, plan: Object, release: Release) -> None:
        name = csv_name(release)
        self.installed.append(name)
        csv = CSV.new(name, self._namespace, spec={"version": release.version}, status={"phase": "Pending"})
        await self._client.apply(csv, "catalog")
        await self._client.patch(path_of(plan), {"status": {"phase": "Complete"}})
        await self._client.patch(path_of(subscription), {"status": {"installedCSV": name, "state": "AtLatestKnown"}})

    async def _run(self, csv: Object, csvs: list[Object]) -> None:
        release, phase = self._releases[name_of(csv)], dig(csv, "status", "phase")
        replaced = [each for each in csvs if each is not csv]
        if phase == "Pending":
            await self._client.overwrite(installation.deployment(release, self._namespace, openshift=True), "olm")
            await self._set_phase(csv, "Installing")
            for each in replaced:
                await self._set_phase(each, "Replacing")
        elif phase == "Installing" and self._is_running(release):
            await self._set_phase(csv, "Succeeded")
        elif phase == "Succeeded":
            for each in replaced:
                await self._client.delete(path_of(each))

    def _is_running(self, release: Release) -> bool:
        pods = filter(installation.is_operator_pod, self._cluster.pods)
        image = release.image(by_digest=True)
        return any(pod["spec"]["containers"][0]["image"] == image and has_condition(pod, "Ready") for pod in pods)

    async def _set_phase(self, csv: Object, phase: str) -> None:
        await self._client.patch(path_of(csv), {"status": {"phase": phase}})

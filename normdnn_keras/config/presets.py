"""The columns of the public data sets that the NormDNN paper uses."""

from normdnn_keras.config.data import Column, DataConfig, Role

HEADERLESS = ("criteo",)
"""The presets whose original files have no header."""


def apply(config: DataConfig) -> DataConfig:
    """Adds the preset's label and columns. Those that the configuration states itself win."""
    if config.preset is None:
        return config
    label, columns = _PRESETS[config.preset]
    reason = f"from the {config.preset} preset"
    merged = {column.name: column.model_copy(update={"reason": reason}) for column in columns}
    merged |= {column.name: column for column in config.columns}
    return config.model_copy(
        update={"label": config.label or label, "columns": tuple(merged.values())}
    )


def _columns(role: Role, names: str) -> list[Column]:
    return [Column(name=name, role=role) for name in names.split()]


def _numbered(role: Role, prefix: str, first: int, last: int) -> list[Column]:
    return [Column(name=f"{prefix}{number}", role=role) for number in range(first, last + 1)]


_CRITEO = [
    *_columns("drop", "label"),
    *_numbered("number", "I", 1, 13),
    *_numbered("category", "C", 1, 26),
]
_AVAZU = [
    *_columns("drop", "id click"),
    Column(name="hour", role="timestamp", format="%y%m%d%H"),
    *_columns(
        "category",
        """C1 banner_pos site_id site_domain site_category app_id app_domain app_category
        device_id device_ip device_model device_type device_conn_type""",
    ),
    *_numbered("category", "C", 14, 21),
]
# The paper reads every field of this set as a category.
_MALWARE = [
    *_columns("drop", "MachineIdentifier"),
    *_columns(
        "category",
        """ProductName EngineVersion AppVersion AvSigVersion IsBeta RtpStateBitfield
        IsSxsPassiveMode DefaultBrowsersIdentifier AVProductStatesIdentifier
        AVProductsInstalled AVProductsEnabled HasTpm CountryIdentifier CityIdentifier
        OrganizationIdentifier GeoNameIdentifier LocaleEnglishNameIdentifier Platform
        Processor OsVer OsBuild OsSuite OsPlatformSubRelease OsBuildLab SkuEdition IsProtected
        AutoSampleOptIn PuaMode SMode IeVerIdentifier SmartScreen Firewall UacLuaenable
        Census_MDC2FormFactor Census_DeviceFamily Census_OEMNameIdentifier
        Census_OEMModelIdentifier Census_ProcessorCoreCount
        Census_ProcessorManufacturerIdentifier Census_ProcessorModelIdentifier
        Census_ProcessorClass Census_PrimaryDiskTotalCapacity Census_PrimaryDiskTypeName
        Census_SystemVolumeTotalCapacity Census_HasOpticalDiskDrive Census_TotalPhysicalRAM
        Census_ChassisTypeName Census_InternalPrimaryDiagonalDisplaySizeInInches
        Census_InternalPrimaryDisplayResolutionHorizontal
        Census_InternalPrimaryDisplayResolutionVertical Census_PowerPlatformRoleName
        Census_InternalBatteryType Census_InternalBatteryNumberOfCharges Census_OSVersion
        Census_OSArchitecture Census_OSBranch Census_OSBuildNumber Census_OSBuildRevision
        Census_OSEdition Census_OSSkuName Census_OSInstallTypeName
        Census_OSInstallLanguageIdentifier Census_OSUILocaleIdentifier
        Census_OSWUAutoUpdateOptionsName Census_IsPortableOperatingSystem
        Census_GenuineStateName Census_ActivationChannel Census_IsFlightingInternal
        Census_IsFlightsDisabled Census_FlightRing Census_ThresholdOptIn
        Census_FirmwareManufacturerIdentifier Census_FirmwareVersionIdentifier
        Census_IsSecureBootEnabled Census_IsWIMBootEnabled Census_IsVirtualDevice
        Census_IsTouchEnabled Census_IsPenCapable Census_IsAlwaysOnAlwaysConnectedCapable
        Wdft_IsGamer Wdft_RegionIdentifier""",
    ),
    *_columns("drop", "HasDetections"),
]

_PRESETS = {
    "criteo": ("label", _CRITEO),
    "avazu": ("click", _AVAZU),
    "malware": ("HasDetections", _MALWARE),
}

# A diagnostic: the paper's reconstruction of the features from n first-stage samples.
_target_: hierfeat.trainers.Reconstruction
_schema_: hierfeat.settings.frozen_trainers.ReconstructionSettings
points: 150  # inputs at which true and rebuilt features are recorded

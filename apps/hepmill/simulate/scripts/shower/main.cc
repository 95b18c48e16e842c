// Pythia with repeated showers and early thinning, and Delphes in the same process or through a pipe.
//
//   hepmill-shower EVENTS.lhe PYTHIA.cmnd DELPHES.tcl PLAN SEED DETECTOR_SEED OUTPUT.root [FEATURES]
//
// Each parton-level event is showered a number of times in proportion to its weight. When a shower
// has evolved down to kThinningScaleGeV, boosted trees map its early-shower features to the
// probability with which it is completed. The output is a Delphes file: Event.Number is the index of
// the parton-level event, and Event.Weight is PartonWeight divided by the number of showers and by
// KeepProbability. FEATURES, for pilots, receives each stored shower's features as floats.
//
// If EVENTS.lhe is "-", Pythia generates Main:numberOfEvents events of the process in its card.

#include <iostream>
#include <map>
#include <memory>
#include <random>

#include "Pythia8/Pythia.h"
#include "Pythia8Plugins/JetMatching.h"
#include "early_features.h"
#include "plan.h"
#ifdef WITH_DELPHES
#include "delphes.h"
#else
#include "hepmc.h"
#endif

constexpr double kThinningScaleGeV = 6;
constexpr int kResonanceDecayStep = 5;
constexpr int kMaxAttemptsPerShower = 5;
constexpr int kIsrStatus = 43, kFsrStatus = 51, kLheFinalStatus = 1, kLheResonanceStatus = 2;
constexpr double kMaxBeamEnergyExcess = 1e-3;  // relative
constexpr double kMaxPromptLengthMm = 1e-6;
constexpr int kTauId = 15;
constexpr int kMinAllowedFailures = 10;
constexpr double kPbPerMb = 1e9;
constexpr char kNoEventFile[] = "-";
constexpr char kBPairVetoSetting[] = "Hepmill:bPairVeto";

struct Arguments {
  const char *eventPath, *pythiaCardPath, *delphesCardPath, *planPath;
  const char *showerSeed, *detectorSeed, *outputPath;
  const char *featurePath;  // null unless this is a pilot
};

struct Totals {
  long eventCount = 0, startedCount = 0, storedCount = 0, lostCount = 0;
  double lostWeight = 0, vetoedWeight = 0, overlapWeight = 0;
  std::set<int> exoticFinalIds;
  std::map<std::string, double> generatorValues;  // what an LHE file would otherwise provide
};

// Aborts a shower at kThinningScaleGeV, with a probability that the plan's trees give.
class ThinningHook : public Pythia8::UserHooks {
 public:
  double keepProbability = 1;
  bool isDropped = false;
  std::vector<float> features;

  ThinningHook(const Plan &plan, const Pythia8::Event &process, unsigned seed)
      : plan(plan), process(process), engine(seed) {}

  void startShower() {
    keepProbability = 1;
    isDropped = false;
  }
  bool canVetoPT() override { return true; }
  double scaleVetoPT() override { return kThinningScaleGeV; }

  // If Pythia restarts a shower, it must pass again, and the probabilities multiply.
  bool doVetoPT(int step, const Pythia8::Event &event) override {
    if (step == kResonanceDecayStep) return false;
    features = EarlyReconstruction(event, process).computeFeatures();
    const double probability = plan.computeKeepProbability(features);
    keepProbability *= probability;
    isDropped = std::ldexp(double(engine()), -32) >= probability;
    return isDropped;
  }

 private:
  const Plan &plan;
  const Pythia8::Event &process;
  std::mt19937 engine;
};

// MLM matching that records its veto, to distinguish a vetoed shower from a failed one.
class MatchingHook : public Pythia8::JetMatchingMadgraph {
 public:
  bool isVetoed = false;

  bool doVetoProcessLevel(Pythia8::Event &process) override {
    return isVetoed = JetMatchingMadgraph::doVetoProcessLevel(process);
  }
  bool doVetoPartonLevelEarly(const Pythia8::Event &event) override {
    return isVetoed = JetMatchingMadgraph::doVetoPartonLevelEarly(event);
  }
  bool doVetoStep(int position, int isrCount, int fsrCount, const Pythia8::Event &event) override {
    return isVetoed = JetMatchingMadgraph::doVetoStep(position, isrCount, fsrCount, event);
  }
};

// An LHE reader that gives Pythia the same event until readNextEvent is called.
class RepeatingLheReader : public Pythia8::LHAupLHEF {
 public:
  RepeatingLheReader(Pythia8::Pythia &pythia, const char *path)
      : LHAupLHEF(const_cast<Pythia8::Info *>(&pythia.info), path, nullptr, true,
                  pythia.settings.flag("Beams:setProductionScalesFromLHEF")),
        pythia(pythia),
        drawsLifetimes(pythia.settings.mode("LesHouches:setLifetime") == 1) {}

  bool readNextEvent() {
    if (!setNewEventLHEF()) return false;
    limitToLeptonBeams();
    return setOldEventLHEF();
  }

  // Pythia decays a particle promptly if the event gives it no lifetime, whatever its width.
  bool setEvent(int) override {
    const auto originalParticles = particlesSave;
    for (auto &particle : particlesSave) {
      const int pdgId = std::abs(particle.idPart);
      if (!drawsLifetimes || particle.tauPart > 0 || particle.statusPart < 1 || pdgId == kTauId) continue;
      const double meanLengthMm = pythia.particleData.tau0(pdgId);
      const bool decays = particle.statusPart == kLheResonanceStatus || pythia.particleData.mayDecay(pdgId);
      if (decays && meanLengthMm > kMaxPromptLengthMm) particle.tauPart = meanLengthMm * pythia.rndm.exp();
    }
    const bool isSet = setOldEventLHEF();
    particlesSave = originalParticles;
    return isSet;
  }

 private:
  Pythia8::Pythia &pythia;
  const bool drawsLifetimes;

  // Return the factor that reduces `energy` to `beamEnergy`, if it slightly exceeds a lepton beam's.
  static double getEnergyFactor(int beamId, double beamEnergy, double energy) {
    const bool isLepton = std::abs(beamId) >= 11 && std::abs(beamId) <= 16;
    const bool isExcess = energy > beamEnergy && energy < (1 + kMaxBeamEnergyExcess) * beamEnergy;
    return isLepton && isExcess ? beamEnergy / energy : 1;
  }

  // With initial-state radiation, MadEvent's leptons can exceed the beam energy by 1e-5, and Pythia
  // would reject the events that radiated least. A boost and a rescaling remove the excess.
  void limitToLeptonBeams() {
    double energy = 0, pz = 0;
    for (const auto &particle : particlesSave) {
      if (particle.statusPart != kLheFinalStatus) continue;
      energy += particle.ePart;
      pz += particle.pzPart;
    }
    const double factorA = getEnergyFactor(idBeamA(), eBeamA(), (energy + pz) / 2);
    const double factorB = getEnergyFactor(idBeamB(), eBeamB(), (energy - pz) / 2);
    if (factorA == 1 && factorB == 1) return;
    for (auto &particle : particlesSave) {
      const double forward = factorA * (particle.ePart + particle.pzPart) / 2;
      const double backward = factorB * (particle.ePart - particle.pzPart) / 2;
      particle.ePart = forward + backward;
      particle.pzPart = forward - backward;
      for (double *value : {&particle.pxPart, &particle.pyPart, &particle.mPart})
        *value *= std::sqrt(factorA * factorB);
    }
  }
};

// Return whether the shower radiated two b quarks above `ptMin`, which overlaps with a matrix
// element that has b b~.
bool hasRadiatedBPair(const Pythia8::Event &event, double ptMin) {
  int radiatedCount = 0;
  for (int i = 1; i < event.size(); ++i) {
    if (event[i].idAbs() != 5 || !event[i].isFinalPartonLevel()) continue;
    const Particle &origin = event[event[i].iTopCopyId()];
    const bool isRadiated = origin.statusAbs() == kIsrStatus || origin.statusAbs() == kFsrStatus;
    radiatedCount += isRadiated && origin.pT() > ptMin;
  }
  return radiatedCount >= 2;
}

void configurePythia(Pythia8::Pythia &pythia, const char *cardPath, const std::string &seed) {
  pythia.settings.addParm(kBPairVetoSetting, 0, false, false, 0, 0);
  std::ifstream stream(cardPath);
  for (std::string line; std::getline(stream, line);)
    if (!pythia.readString(line)) throw std::runtime_error("Pythia rejects the setting " + line);
  for (const std::string &line : {"Random:seed = " + seed, std::string("Random:setSeed = on"),
                                  std::string("Check:abortIfVeto = on")})
    pythia.readString(line);
}

// Apply the card's deferred lines, which concern particles that only the LHE header declares.
void configureParticles(Pythia8::Pythia &pythia, const char *cardPath) {
  const std::string prefix = "! after init: ";
  std::ifstream stream(cardPath);
  for (std::string line; std::getline(stream, line);)
    if (line.rfind(prefix, 0) == 0) {
      const std::string setting = line.substr(prefix.size());
      if (pythia.particleData.isParticle(std::stoi(setting)) && !pythia.readString(setting))
        throw std::runtime_error("Pythia rejects the setting " + setting);
    }
}

// Pythia 8.2 takes raw pointers, and 8.3 shared pointers.
template <class T>
auto toPythiaPointer(const std::shared_ptr<T> &pointer) {
#if PYTHIA_VERSION_INTEGER < 8300
  return pointer.get();
#else
  return pointer;
#endif
}

// Add to `pdgIds` the final-state particles of `event` that are no fermion, photon or ordinary hadron
// of the Standard Model.
void collectExoticFinalIds(const Pythia8::Event &event, std::set<int> &pdgIds) {
  for (int i = 1; i < event.size(); ++i) {
    const Particle &particle = event[i];
    if (particle.isFinal() && particle.idAbs() > 22 && (particle.idAbs() > 9999 || !particle.isHadron()))
      pdgIds.insert(particle.idAbs());
  }
}

// Close the output, print the last line of the log, which simulate/shower.py parses, and exit.
[[noreturn]] void finishRun(Pythia8::Pythia &pythia, Detector &detector, const Totals &totals) {
  pythia.stat();
  detector.closeOutput();
  std::cout.precision(12);
  std::cout << std::defaultfloat << "hepmill-shower done: {\"events\": " << totals.eventCount
            << ", \"showers\": " << totals.startedCount << ", \"stored\": " << totals.storedCount
            << ", \"lost\": " << totals.lostCount << ", \"lost_weight\": " << totals.lostWeight
            << ", \"vetoed_weight\": " << totals.vetoedWeight
            << ", \"overlap_weight\": " << totals.overlapWeight << ", \"final_ids\": [0";
  for (int pdgId : totals.exoticFinalIds) std::cout << ", " << pdgId;
  std::cout << "]";
  for (const auto &[name, value] : totals.generatorValues) std::cout << ", \"" << name << "\": " << value;
  std::cout << "}" << std::endl;
  std::_Exit(0);  // a destructor would print after the totals
}

// Generate the process of the card of `pythia`. Each event is showered once, without thinning.
[[noreturn]] void generateEvents(Pythia8::Pythia &pythia, Detector &detector, double bPairVetoPt) {
  if (!pythia.init()) throw std::runtime_error("Pythia could not initialise");
  const long eventCount = pythia.settings.mode("Main:numberOfEvents");
  Totals totals;
  for (long failureCount = 0; totals.eventCount < eventCount;) {
    if (!pythia.next()) {  // Pythia leaves a failed event out of its cross section
      if (++failureCount <= kMinAllowedFailures + eventCount / 100) continue;
      pythia.stat();
      throw std::runtime_error("Pythia failed on " + std::to_string(failureCount) + " events");
    }
    const double weight = pythia.info.weight();
    totals.generatorValues["weight_sum"] += weight;
    totals.generatorValues["weight_square_sum"] += weight * weight;
    if (bPairVetoPt > 0 && hasRadiatedBPair(pythia.event, bPairVetoPt)) {
      totals.overlapWeight += weight;
    } else {
      detector.processEvent(pythia.event, {totals.eventCount, weight, 1, float(weight)});
      ++totals.storedCount;
    }
    totals.startedCount = ++totals.eventCount;
  }
  totals.generatorValues["cross_section_pb"] = kPbPerMb * pythia.info.sigmaGen();
  totals.generatorValues["cross_section_error_pb"] = kPbPerMb * pythia.info.sigmaErr();
  finishRun(pythia, detector, totals);
}

[[noreturn]] void simulateEvents(const Arguments &arguments) {
  const Plan plan(arguments.planPath);
  // Never deleted: ROOT's objects own each other, and crash when they are destroyed.
  Detector &detector =
      *new Detector(arguments.delphesCardPath, arguments.outputPath, arguments.detectorSeed, plan);
  Pythia8::Pythia pythia("", false);
  configurePythia(pythia, arguments.pythiaCardPath, arguments.showerSeed);
  const double bPairVetoPt = pythia.settings.parm(kBPairVetoSetting);
  if (arguments.eventPath == std::string(kNoEventFile)) generateEvents(pythia, detector, bPairVetoPt);
  pythia.readString("Beams:frameType = 5");
  auto reader = std::make_shared<RepeatingLheReader>(pythia, arguments.eventPath);
  auto thinning = std::make_shared<ThinningHook>(plan, pythia.process, std::stoul(arguments.showerSeed));
  pythia.setLHAupPtr(toPythiaPointer(reader));
  auto matching = std::make_shared<MatchingHook>();
  const bool isCkkwL =
      pythia.settings.flag("Merging:doKTMerging") || pythia.settings.flag("Merging:doPTLundMerging");
  // Thinning would add noise to the vetoed fraction, which sets a matched sample's cross section.
  if (pythia.settings.flag("JetMatching:merge")) pythia.setUserHooksPtr(toPythiaPointer(matching));
  else if (!isCkkwL && (arguments.featurePath || !plan.trees.empty()))
    pythia.setUserHooksPtr(toPythiaPointer(thinning));
  if (!pythia.init()) throw std::runtime_error("Pythia could not initialise");
  configureParticles(pythia, arguments.pythiaCardPath);
  std::ofstream featureFile;
  if (arguments.featurePath) featureFile.open(arguments.featurePath, std::ios::binary);

  double crossSection = 0;
  for (int i = 0; i < reader->sizeProc(); ++i) crossSection += reader->xSec(i);
  Totals totals;
  for (; reader->readNextEvent(); ++totals.eventCount) {
    const double partonWeight = reader->weight();
    const long requestedCount = std::lround(plan.showersPerEvent * std::abs(partonWeight / crossSection));
    const long showerCount = std::clamp<long>(requestedCount, 1, plan.maxShowerCount);
    for (long shower = 0; shower < showerCount; ++shower, ++totals.startedCount) {
      thinning->startShower();
      matching->isVetoed = false;
      bool isComplete = false;
      double mergingWeight = 1;  // of CKKW-L; 0 for a vetoed event, whatever `next` returns
      for (int attempt = 0; attempt < kMaxAttemptsPerShower; ++attempt) {
        isComplete = pythia.next();
        if (isCkkwL) mergingWeight = pythia.info.mergingWeight();
        if (isComplete || thinning->isDropped || matching->isVetoed || mergingWeight == 0) break;
      }
      if (thinning->isDropped) continue;
      if (!isComplete && matching->isVetoed) mergingWeight = 0;
      const double unmergedWeight = partonWeight / showerCount / thinning->keepProbability;
      const double showerWeight = mergingWeight * unmergedWeight;
      totals.vetoedWeight += unmergedWeight - showerWeight;
      if (mergingWeight == 0) continue;
      if (!isComplete) {
        ++totals.lostCount;
        totals.lostWeight += showerWeight;
        continue;
      }
      if (bPairVetoPt > 0 && hasRadiatedBPair(pythia.event, bPairVetoPt)) {
        totals.overlapWeight += showerWeight;
        continue;
      }
      detector.processEvent(pythia.event, {totals.eventCount, showerWeight,
                                           float(thinning->keepProbability), float(partonWeight)});
      featureFile.write(reinterpret_cast<const char *>(thinning->features.data()),
                        thinning->features.size() * sizeof(float));
      collectExoticFinalIds(pythia.event, totals.exoticFinalIds);
      ++totals.storedCount;
    }
  }
  featureFile.close();
  finishRun(pythia, detector, totals);
}

int main(int argc, char **argv) {
  try {
    if (argc != 8 && argc != 9)
      throw std::runtime_error("expected 7 or 8 arguments; the top of main.cc lists them");
    // argv[argc] is a null pointer, so featurePath is null if FEATURES is absent.
    simulateEvents({argv[1], argv[2], argv[3], argv[4], argv[5], argv[6], argv[7], argv[8]});
  } catch (const std::exception &error) {
    std::cout << "Error: " << error.what() << std::endl;
    std::_Exit(1);
  }
}

// The early-shower features, from which the thinning trees predict a shower's selection probability.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "Pythia8/Pythia.h"

using Pythia8::Particle;
using Pythia8::Vec4;

struct PhysicsObject {
  Vec4 momentum;
  double pt, eta, phi;
  int flavour;  // 5, 4, or 0 for all others

  PhysicsObject(const Vec4 &momentum, int flavour)
      : momentum(momentum), pt(momentum.pT()), eta(momentum.eta()), phi(momentum.phi()), flavour(flavour) {}

  double computeDeltaR(const PhysicsObject &other) const {
    return std::hypot(eta - other.eta, std::remainder(phi - other.phi, 2 * M_PI));
  }
};
using PhysicsObjects = std::vector<PhysicsObject>;

// An approximate, analysis-independent reconstruction of a partly showered event.
class EarlyReconstruction {
 public:
  // Resonances decay after the evolution, so their products are boosted from the hard `process`.
  EarlyReconstruction(const Pythia8::Event &event, const Pythia8::Event &process) : process(process) {
    for (int i = 1; i < event.size(); ++i) {
      if (!event[i].isFinal()) continue;
      const int originIndex = event[i].iTopCopyId();
      if (originIndex > 4 && originIndex < process.size() &&
          process[originIndex].id() == event[i].id() && !process[originIndex].isFinal()) {
        Pythia8::RotBstMatrix recoil;
        recoil.bst(process[originIndex].p(), event[i].p());
        addDecayProducts(originIndex, recoil);
      } else {
        addParticle(event[i], event[i].p());
      }
    }
    for (PhysicsObjects *objects : {&partons, &leptons, &taus, &photons}) sortByPt(*objects);
    clusterJets();
  }

  // The trees in pilots.json refer to these features by index, so their order is fixed.
  std::vector<float> computeFeatures() const {
    PhysicsObjects bQuarks, bJets, cJets, lightJets;
    double jetPtSum = 0;
    for (const PhysicsObject &parton : partons)
      if (parton.flavour == 5) bQuarks.push_back(parton);
    for (const PhysicsObject &jet : jets) {
      jetPtSum += jet.pt;
      if (std::abs(jet.eta) < kTrackerEta)
        (jet.flavour == 5 ? bJets : jet.flavour == 4 ? cJets : lightJets).push_back(jet);
    }
    std::vector<float> features = {float(invisibleMomentum.pT()), float(jetPtSum), float(jets.size()),
                                   float(bQuarks.size())};
    auto appendLeadingPts = [&](const PhysicsObjects &objects, size_t count) {
      for (size_t i = 0; i < count; ++i) features.push_back(i < objects.size() ? objects[i].pt : 0);
    };
    appendLeadingPts(jets, 6);
    appendLeadingPts(bJets, 5);
    appendLeadingPts(cJets, 2);
    appendLeadingPts(lightJets, 3);
    appendLeadingPts(leptons, 3);
    appendLeadingPts(taus, 2);
    appendLeadingPts(photons, 2);
    for (const PhysicsObjects *objects : {&jets, &std::as_const(bJets), &leptons, &photons}) {
      const bool hasPair = objects->size() > 1;
      features.push_back(hasPair ? ((*objects)[0].momentum + (*objects)[1].momentum).mCalc() : 0);
    }
    double minBDeltaR = kMissingValue, maxBEta = 0;
    for (size_t i = 0; i < std::min<size_t>(bQuarks.size(), 4); ++i) {
      maxBEta = std::max(maxBEta, std::abs(bQuarks[i].eta));
      for (size_t j = 0; j < i; ++j)
        minBDeltaR = std::min(minBDeltaR, bQuarks[i].computeDeltaR(bQuarks[j]));
    }
    features.push_back(minBDeltaR);
    features.push_back(maxBEta);
    for (const PhysicsObjects *objects : {&leptons, &taus, &photons}) {
      features.push_back(objects->empty() ? kMissingValue : std::abs(objects->front().eta));
      features.push_back(objects->empty() ? 0 : computeIsolation(objects->front()));
    }
    return features;
  }

 private:
  static constexpr double kConeRadius = 0.6, kTrackerEta = 2.5, kCalorimeterEta = 4.9;
  static constexpr double kMinParticlePtGeV = 1, kMinJetPtGeV = 5;
  static constexpr double kMissingValue = 10;  // the |eta| or delta R of absent objects
  const Pythia8::Event &process;
  PhysicsObjects partons, leptons, taus, photons, jets;
  Vec4 invisibleMomentum;

  static void sortByPt(PhysicsObjects &objects) {
    std::stable_sort(objects.begin(), objects.end(), [](auto &a, auto &b) { return a.pt > b.pt; });
  }

  void addDecayProducts(int parentIndex, const Pythia8::RotBstMatrix &recoil) {
    for (int daughterIndex : process[parentIndex].daughterList()) {
      if (!process[daughterIndex].isFinal()) {
        addDecayProducts(daughterIndex, recoil);
        continue;
      }
      Vec4 momentum = process[daughterIndex].p();
      momentum.rotbst(recoil);
      addParticle(process[daughterIndex], momentum);
    }
  }

  void addParticle(const Particle &particle, const Vec4 &momentum) {
    const int pdgId = particle.idAbs();
    if (!particle.isVisible()) invisibleMomentum += momentum;
    else if (momentum.pT() < kMinParticlePtGeV) return;
    else if (pdgId == 11 || pdgId == 13) leptons.emplace_back(momentum, 0);
    else if (pdgId == 15) taus.emplace_back(momentum, 0);
    else if (pdgId == 22) photons.emplace_back(momentum, 0);
    else partons.emplace_back(momentum, pdgId == 4 || pdgId == 5 ? pdgId : 0);
  }

  // Add each parton, in order of pT, to the first jet within kConeRadius, or start a jet with it.
  void clusterJets() {
    for (const PhysicsObject &parton : partons) {
      if (std::abs(parton.eta) > kCalorimeterEta) continue;
      auto match = std::find_if(jets.begin(), jets.end(), [&](const PhysicsObject &jet) {
        return jet.computeDeltaR(parton) < kConeRadius;
      });
      if (match == jets.end()) jets.push_back(parton);
      else *match = PhysicsObject(match->momentum + parton.momentum, std::max(match->flavour, parton.flavour));
    }
    sortByPt(jets);
    while (!jets.empty() && jets.back().pt < kMinJetPtGeV) jets.pop_back();
  }

  // Return the pT sum of the partons within kConeRadius of `object`, relative to its pT.
  double computeIsolation(const PhysicsObject &object) const {
    double ptSum = 0;
    for (const PhysicsObject &parton : partons)
      ptSum += parton.computeDeltaR(object) < kConeRadius ? parton.pt : 0;
    return ptSum / object.pt;
  }
};
